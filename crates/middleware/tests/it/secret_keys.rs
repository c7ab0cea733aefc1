//! Redaction by key, in text that is not JSON.

use mcp_extend::Payload;
use mcp_extend_middleware::redact::Redact;
use proptest::prelude::*;

use crate::{redact::through, support::*};

fn rules() -> Redact {
    Redact::new().key("password").key("api_key").replacement("*")
}

#[tokio::test]
async fn a_value_is_found_in_each_usual_format() {
    for (given, expected) in [
        ("A=1\r\nAPI_KEY=a b;c&d\r\nB=2", "A=1\r\nAPI_KEY=*\r\nB=2"),
        ("\u{feff}PASSWORD=[a]b\nexport API_KEY=1 2", "\u{feff}PASSWORD=*\nexport API_KEY=*"),
        ("PASSWORD=YWI=\nNEXT=1\nAPI_KEY=YWI=\n# end", "PASSWORD=*\nNEXT=1\nAPI_KEY=*\n# end"),
        ("PASSWORD=\"a\nb\" # c\nAPI_KEY='it''s'", "PASSWORD=\"*\" # c\nAPI_KEY='*'"),
        ("     3\tPASSWORD=a b\n.env:4:API_KEY=c d", "     3\tPASSWORD=*\n.env:4:API_KEY=*"),
        (
            "db.password = a b\napi_key = \"\"\"\nc\"\n\"\"\"",
            "db.password = *\napi_key = \"\"\"*\"\"\"",
        ),
        ("db.password = a \\\r\n    b\r\nuser = c", "db.password = *\r\nuser = c"),
        ("- value: my-value or a Value\n  name: password", "- value: *\n  name: password"),
        ("- value: |\n    a\n\n  name: password", "- value: *\n\n  name: password"),
        ("db:\n  password: a b\n  user: c", "db:\n  password: *\n  user: c"),
        ("- password: |\n    a\n\n    b\n  user: c", "- password: *\n  user: c"),
        ("password:\n- a\n- b\nuser: c", "password:\n*\nuser: c"),
        ("{ user: a, password: b c }", "{ user: a, password: * }"),
        ("GET /?password=a%26b&user=c HTTP/1.1", "GET /?password=*&user=c HTTP/1.1"),
        ("Server=a;Password=b c;Pooling=true", "Server=a;Password=*;Pooling=true"),
        ("run --password=a --user=b", "run --password=* --user=b"),
        ("login with password: hunter2 failed", "login with password: * failed"),
        ("<user>a</user><password>b c</password>", "<user>a</user><password>*</password>"),
        (r#"{"env":["PASSWORD=a b","B=2"]}"#, r#"{"env":["PASSWORD=*","B=2"]}"#),
        (r#"log {"file":"A=1\nPASSWORD=a","n":1}"#, r#"log {"file":"A=1\nPASSWORD=*","n":1}"#),
        (r#"log "PASSWORD=\"a b\"" end"#, r#"log "PASSWORD=\"*\"" end"#),
        ("{'user': 'a', 'password': 1234}", r#"{'user': 'a', 'password': "*"}"#),
        ("UEFTU1dPUkQ9aHVudGVyMgo=", "UEFTU1dPUkQ9Kgo="),
    ] {
        let result = through(rules(), &json!({"value": given}).to_string()).await;
        assert_eq!(result["value"], expected, "{given}");
    }
}

#[tokio::test]
async fn a_value_is_found_in_programs_commands_and_pairs() {
    let rules = || rules().key("authorization");
    for form in [
        "2026 INFO Authorization: @ sent",
        "GET /?user[password]=@&a=1",
        "GET /?user%5Bpassword%5D=@&a=1",
        r#"os.environ["DB_PASSWORD"] = "@""#,
        "[password] => @\n**password**: @\n`password`: @\nPASSWORD ?= @",
        r#"const password: string = "@";"#,
        r#"const PASSWORD: &'static str = "@"; var password string = "@"; char password[] = "@";"#,
        "db password: @ = x",
        "run --password \\\n  @\ncmd=\"--password @ --user a\"",
        "+- name: DB_PASSWORD\n+  value: @",
        "  7\t- name: API_KEY\n  8\t  value: @",
        "api.key=@\nAPI Key: @",
        "mysql --password @ --user a\nENV DB_PASSWORD @\nmachine a login b password @",
        "<password><![CDATA[@]]></password><w:Password Type=\"t\">@</w:Password>",
        "<add key=\"password\" value=\"@\"/><key>password</key>\n<string>@</string>",
        "env:\n- name: DB_PASSWORD\n  value: @\n- name: USER\n  value: a",
        r#"log [{"name": "DB_PASSWORD", "value": "@"}, {"name": "USER", "value": "a"}]"#,
        "- value: @\n  name: DB_PASSWORD\n- value: a\n  name: USER",
        "- Name: USER\n- Value: a\n- Name: DB_PASSWORD\n- Value: @",
        "name: DB_PASSWORD - value: @",
        "- VALUE: @\n  NAME: DB_PASSWORD",
        "Parameter:\r\n  Name: /db/password\r\n  Note: one, two\r\n  Type: SecureString\r\n  Value: @",
        "Name: USER\nType: t\nValue: a\n\nName: PASSWORD\nType: t\nValue: @",
        "- value: @\n  type: t\n  name: /db/password\n- value: a\n  type: t\n  name: USER",
        "value: @\nname: PASSWORD\ntype: t\n\nvalue: a\nname: USER",
        "log {'name': 'API_KEY', 'note': None, 'type': 'a, b', 'value': '@'}",
        r#"log {"value": "@", "slot": false, "name": "API_KEY"} <add key="password" a="b" value="@"/>"#,
        r#"log [{"Value": "a", "Key": "USER"}, {"Value": "@", "Key": "API_KEY"}] <add value="@" key="password"/>"#,
        "define('DB_PASSWORD', '@'); [('authorization', '@')]",
        "Content-Disposition: form-data; name=\"password\"\r\n\r\n@\r\n--end",
        "\x1b[36mpassword\x1b[0m=@\n\x1b[1m\"password\"\x1b[0m: \x1b[32m\"@\"\x1b[0m",
    ] {
        let secret = if form.contains("Authorization") { "Bearer hunter2" } else { "hunter2" };
        let given = json!({"value": form.replace('@', secret)});
        let result = through(rules(), &given.to_string()).await;
        assert_eq!(result["value"], &*form.replace('@', "*"), "{form}");
    }
    let data = |value: &str| {
        json!({"structuredContent": {
            "env": [{"name": "DB_PASSWORD", "value": value}, {"name": "USER", "value": "a"}],
            "argv": ["--password", value, "--api-key", "--user", "a"],
            "headers": [["authorization", value], ["accept", "a"], ["x-api-key", value]],
            "parameter": {"Name": "/db/password", "Type": "SecureString", "Value": value},
            "tags": [{"Value": "a", "key": "USER"}, {"Value": value, "group": 1, "key": "API_KEY"}],
            "menu": {"label": "Change password", "value": "change"},
            "required": ["password", "email"],
        }})
    };
    let result = through(rules(), &data("hunter2").to_string()).await;
    assert_eq!(result["structuredContent"], Payload::from(data("*"))["structuredContent"]);
}

#[test]
fn what_is_no_value_stays() {
    let redactor = rules().redactor().unwrap();
    for harmless in [
        "PASSWORD=\nUSER=a\npassword:\nuser: a",
        "PASSWORD_FILE=a\nold-passwords: b\npasswords=c",
        "if password == other { password::check() }",
        "Enter a password: it must be long. Usage: login <password> <user>",
        "{\n  \"password\": null,\n  \"label\": \"password:\",\n  \"n\": 1\n}",
        "The password must be long; login with password or key. run --password <word> --api-key -v",
        r#"columns ["password", "email"] ("id", "password", "email") <password a="b"/> c"#,
        "Use the --password flag to log in. label: Change password\nvalue: change",
        "- name: PASSWORD\n  valueFrom: a",
        "- name: PASSWORD\n  type: t\n- value: a\n  name: USER",
        "a:\n  value: a\nb:\n  name: PASSWORD\nc:\n  value: c",
        r#"log [{"value": "a", "n": 1}, {"name": "PASSWORD", "n": 1}, {"value": "a"}]"#,
        "- name: USER\n  value: a\n- name: PASSWORD\n  valueFrom: b",
        r#"log [{"name": "USER", "value": "a"}, {"name": "PASSWORD"}]"#,
        "log {'password': None, 'label': 'password=', 'n': 1}",
    ] {
        assert_eq!(redactor.text(harmless), harmless);
    }
}

#[tokio::test]
async fn a_key_covers_the_names_that_end_in_it() {
    let rules = || rules().key("token").key("pin").key("error");
    let covered = "DB_PASSWORD dbPassword old-password db.password PGPASSWORD apiKey X-Api-Key \
                   OPENAI_API_KEY accessToken GITHUB_TOKEN JWTToken oauth2token SIM_PIN";
    let spared = "progressToken maxTokens max_tokens nextPageToken next_page_token token_type \
                  passwordPolicy spin SPIN";
    let names =
        covered.split(' ').map(|it| (it, "*")).chain(spared.split(' ').map(|it| (it, "a1")));
    for (name, value) in names {
        let forms = |value: &str| {
            let texts = [
                format!("A=1\n{name}={value}\nB=2"),
                format!("db:\n  {name}: {value}\n  user: c"),
                format!("GET /?{name}={value}&user=c"),
                format!("GET /?q=a%20{name}%3D{value}"),
                format!("run --{name}={value} --user=c"),
                format!("<{name}>{value}</{name}>"),
                format!("log {}", json!({name: value, "n": 1})),
                format!("log {}", json!({"file": format!("A=1\n{name}={value}\nB=2")})),
            ];
            json!({"isError": false, "structuredContent": {name: value, "texts": texts}})
        };
        let result = through(rules(), &forms("a1").to_string()).await;
        for member in ["isError", "structuredContent"] {
            assert_eq!(result[member].decode::<Value>().unwrap(), forms(value)[member], "{name}");
        }
    }
}

/// Text made of all that has a meaning around a key.
fn jumble() -> impl Strategy<Value = String> {
    let pieces = [
        "password",
        "password=",
        "password: ",
        "\"password\":",
        "=",
        ":",
        "\"",
        "'",
        "\"\"\"",
        "\\",
        "\n",
        "\r\n",
        " ",
        "-",
        "{",
        "}",
        "[",
        "]",
        ",",
        "<",
        ">",
        "</",
        "=3D",
        "(",
        "'password': ",
        ")",
        "--",
        "value",
        "value: ",
        "name: ",
        "[1,2",
        "<![CDATA[",
        "\x1b[0m",
        "=\n",
        "%22",
        "é",
        "\0",
        "a",
        "1",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn no_jumble_breaks_a_result_or_hides_a_literal_in_it(
        texts in prop::collection::vec((jumble(), jumble()), 100),
    ) {
        let block = |(before, after): &(_, _)| json!({"type": "text", "text": format!("{before}hunter2{after}")});
        let given = json!({"content": texts.iter().map(block).collect::<Vec<_>>()});
        let result = block_on(through(rules().literal("hunter2"), &given.to_string()));
        prop_assert_eq!(result["content"].items().len(), texts.len());
        prop_assert!(!result.to_json().contains("hunter2"));
    }
}
