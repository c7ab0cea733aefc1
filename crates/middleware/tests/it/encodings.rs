//! Redaction finds a secret however it is written.

use std::{io::Write, sync::LazyLock};

use base64::{Engine, prelude::*};
use flate2::{
    Compression,
    write::{DeflateEncoder, GzEncoder, ZlibEncoder},
};
use mcp_extend::Payload;
use mcp_extend_middleware::redact::{Redact, Redactor};
use proptest::prelude::*;

use crate::{redact::through, support::*};

const KEY: &str = "sk-a1a1a1a1a1a1a1a1a1a1a1a1";
const AWS: &str = "wJalr/K7MDENG+bPxRfiCY";

fn rules() -> Redact {
    let redact = Redact::new().pattern("sk-[A-Za-z0-9]{20,}").key("password").literal(AWS);
    redact.literal("tok-12345\r\n").literal("pässwörd 1").literal("пароль-7")
}

fn wrap(line: &str, columns: usize, end: &str) -> String {
    line.as_bytes()
        .chunks(columns)
        .map(|it| format!("{}{end}", str::from_utf8(it).unwrap()))
        .collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

async fn value(given: impl Into<Payload>) -> Payload {
    through(rules(), &Payload::object().with("value", given).to_json()).await["value"].clone()
}

#[tokio::test]
async fn only_the_secret_is_taken_from_text() {
    for (given, expected) in [
        ("the token is tok-12345.", "the token is [redacted]."),
        (
            "{\"k\":\"wJalr\\/K7MDENG+bPxRfiCY\"}\n{\"a\":\"\\/\"}",
            "{\"k\":\"[redacted]\"}\n{\"a\":\"\\/\"}",
        ),
        (
            r#"Result: {"password":{"new":"a}"},"n":1}"#,
            r#"Result: {"password":"[redacted]","n":1}"#,
        ),
        ("{\"password\":123456}\n{\"a\":1}", "{\"password\":\"[redacted]\"}\n{\"a\":1}"),
        (r#"cut: {"password":["a","b"#, r#"cut: {"password":"[redacted]""#),
        (r#"log "{\"password\":7}""#, r#"log "{\"password\":\"[redacted]\"}""#),
        (r#"{"p\u0061ssword": 1, "n": 1e999}"#, r#"{"p\u0061ssword": "[redacted]", "n": 1e999}"#),
        (
            "{'Password': 'it\\'s'} { password: 'b' }",
            "{'Password': '[redacted]'} { password: '[redacted]' }",
        ),
        ("?k=wJalr%2FK7MDENG%2BbPxRfiCY&x=%20", "?k=[redacted]&x=%20"),
        ("?k=p%C3%A4ssw%C3%B6rd+1", "?k=[redacted]"),
        ("<p>wJalr&#x2F;K7MDENG&#43;bPxRfiCY &amp;</p>", "<p>[redacted] &amp;</p>"),
        (r"b'p\xc3\xa4ssw\xc3\xb6rd 1' pÃ¤sswÃ¶rd 1", "b'[redacted]' [redacted]"),
        ("=\0t\0o\0k\0-\x001\x002\x003\x004\x005\0;\0", "=\0[\0r\0e\0d\0a\0c\0t\0e\0d\0]\0;\0"),
        (r"p\303\244ssw\u{f6}rd\U000000201 746f6b2d3132333435", "[redacted] [redacted]"),
        ("k=3Dp=C3=A4ssw=C3=B6rd 1, tok-1=\r\n2345 =3D", "k=3D[redacted], [redacted] =3D"),
        ("A=41\nB: dTp0b2st=\nMTIzNDU=3D", "A=41\nB: dTpbcmVkYWN0ZWRd"),
        ("Basic dTp0b2stMTIzNDU=\nNEXT=1", "Basic dTpbcmVkYWN0ZWRd\nNEXT=1"),
        ("https://example.com/v1/dG9rLTEyMzQ1?a", "https://example.[redacted]?a"),
    ] {
        assert_eq!(value(given).await, expected);
    }
    let harmless =
        r#"Enter a password: it is in my_passwords: "x", 100%25 \n &lt; aGVsbG8gd29ybGQ="#;
    assert_eq!(value(harmless).await, harmless);
}

#[tokio::test]
async fn a_file_is_redacted_in_any_character_set_and_stays_base64() {
    let file = |secret: &str| format!("{}KEY={secret}\r\n", "# comment\r\n".repeat(9));
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| [b"# caf\xe9\n", text.as_bytes()].concat(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| text.chars().flat_map(|it| u32::from(it).to_le_bytes()).collect(),
        |text| [&b"\x89\x01\x02".repeat(500), text.as_bytes(), b"\x80\x03"].concat(),
    ];
    for (form, columns) in forms.into_iter().flat_map(|form| [(form, 76), (form, 70), (form, 9999)])
    {
        let blob = wrap(&BASE64_STANDARD.encode(form(&file(KEY))), columns, "\r\n");
        let resource = json!({"type": "resource", "resource": {"uri": "f:x", "blob": blob}});
        let content =
            json!([resource, {"type": "image", "mimeType": "image/svg+xml", "data": blob}]);
        let given = json!({"content": content, "structuredContent": {"content": content}});
        let result = through(rules(), &given.to_string()).await;
        for content in [&result["content"], &result["structuredContent"]["content"]] {
            for blob in [&content[0]["resource"]["blob"], &content[1]["data"]] {
                let bytes = BASE64_STANDARD_NO_PAD
                    .decode(blob.as_str().unwrap().trim().trim_end_matches('='));
                assert_eq!(bytes.unwrap(), form(&file("[redacted]")));
            }
        }
    }
    for secret in [b"p\xe4ssw\xf6rd 1".to_vec(), utf16("пароль-7", u16::to_le_bytes)] {
        let blob = value(BASE64_STANDARD.encode(secret)).await;
        assert!(BASE64_STANDARD.decode(&*blob.as_str().unwrap()).unwrap().ends_with(b"[redacted]"));
    }
}

#[tokio::test]
async fn a_literal_of_several_lines_is_found_with_other_line_ends_and_indented() {
    let redact = Redact::new().literal("first line of it\nsecond line of it\nend\n");
    for (given, expected) in [
        ("first line of it\r\nsecond line of it\r\nend", "[redacted]"),
        ("> first line of it\n> second line of it", "> [redacted]\n> [redacted]"),
    ] {
        assert_eq!(redact.redactor().unwrap().text(given), expected);
    }
}

#[test]
fn a_literal_is_found_as_shells_tables_and_terminals_write_it() {
    let redactor = Redact::new().literal(r#"a&b'c"d $e!"#).replacement("*").redactor().unwrap();
    for given in [
        r#"a\&b\'c\"d\ \$e\!"#,
        r#"a&b'c\"d \$e!"#,
        r#"a&b'c""d $e!"#,
        r#"a&b''c"d $e!"#,
        r#"a&b'\''c"d $e!"#,
        r#"a&b'"'"'c"d $e!"#,
        "a&\x1b[01;31m\x1b[Kb'c\x1b[m\"d $e!",
    ] {
        assert_eq!(redactor.text(&format!("<{given}>")), "<*>", "{given}");
    }
}

#[test]
fn wrapped_base64_is_read_past_the_margin_of_each_line() {
    let redactor = rules().redactor().unwrap();
    for margin in ["+", "-", "+  ", "> ", "> > ", "# ", "// ", "    12\t", "3:", "  7→"] {
        for columns in [64, 76] {
            let file = |secret| {
                let text = format!("{0} {secret} {0}", "x".repeat(40));
                let lines = wrap(&BASE64_STANDARD.encode(text), columns, "\n");
                lines.lines().map(|line| format!("{margin}{line}\n")).collect::<String>()
            };
            assert_ne!(redactor.text(&file(KEY)), file(KEY), "{margin:?} at {columns}");
            assert_eq!(redactor.text(&file("harmless")), file("harmless"));
        }
    }
}

#[test]
fn a_literal_is_found_wherever_it_is_wrapped() {
    let phrase = "correct horse battery staple";
    let redactor = rules().literal(phrase).redactor().unwrap();
    let redacted = |text: String| redactor.text(&format!("a: {text}.")).into_owned();
    for cut in 1..AWS.len() {
        for line_break in ["\n", "\r\n ", "\\\n    "] {
            let text = format!("{}{line_break}{}", &AWS[..cut], &AWS[cut..]);
            assert_eq!(redacted(text), "a: [redacted].");
        }
    }
    for line_break in ["\n  ", " \r\n> ", "\n# ", "\\\n  \\ "] {
        assert_eq!(redacted(phrase.replacen(' ', line_break, 2)), "a: [redacted].");
    }
    assert_eq!(redacted(format!("{}\\\n  {}", &KEY[..9], &KEY[9..])), "a: [redacted].");
}

#[test]
fn a_token_is_found_where_a_full_line_ends_within_it() {
    let rules = rules().pattern(r"(?i)clé=(?<secret>[0-9a-f]{16})\b");
    let redactor = rules.redactor().unwrap();
    let words = "Lorem ipsum dolor sit amet, consectetur:";
    for line_break in ["\n", "\r\n  "] {
        for cut in 1..23 {
            let text = format!("{words} {}{line_break}{}\nNext", &KEY[..cut], &KEY[cut..]);
            assert_eq!(redactor.text(&text), format!("{words} [redacted]\nNext"));
        }
        let text = format!("{words} CLÉ=01234567{line_break}89abcdef.");
        assert_eq!(redactor.text(&text), format!("{words} CLÉ=[redacted]."));
    }
    let whole = format!("{words} {KEY}\nNext");
    assert_eq!(redactor.text(&whole), format!("{words} [redacted]\nNext"));
    for harmless in ["sk-learn\ninternationalization", &format!("{words} task-\n{}", &KEY[3..])] {
        assert_eq!(redactor.text(harmless), harmless);
    }
}

#[test]
fn a_wrapped_token_is_found_on_the_line_after_another_token() {
    let redactor = rules().redactor().unwrap();
    let wrapped = format!("{}\n{}", &KEY[..10], &KEY[10..]);
    let text = format!("{KEY:>40}\n{:30}{wrapped}\n", "");
    assert_eq!(redactor.text(&text).replace(' ', ""), "[redacted]\n[redacted]\n");
}

#[test]
fn a_pattern_means_the_same_in_a_text_of_several_lines() {
    for (pattern, token) in [
        ("tok_(?:[a-z]{4})?[0-9]{16}", "tok_1234567890123456"),
        ("sk-[a-z0-9]{20,}(?:=+)?", KEY),
        (r"sk-(?:[a-z0-9]{2}){10,}?\b", KEY),
        ("(?:sk|pk)-(?:[a-z]?[0-9]+){12}", KEY),
    ] {
        let redactor = Redact::new().pattern(pattern).redactor().unwrap();
        for token in [token.to_owned(), format!("{}\n{}", &token[..9], &token[9..])] {
            let text = format!("{:40}{token}.\n", "");
            assert_eq!(redactor.text(&text).trim_start(), "[redacted].\n", "{pattern}");
        }
    }
}

#[test]
fn a_long_secret_is_found_in_short_lines_where_it_is_the_only_one() {
    let token = format!("ghp_{}", "a1B".repeat(12));
    for redact in [Redact::new().pattern("ghp_[A-Za-z0-9]{36}"), Redact::new().literal(&token)] {
        let redactor = redact.redactor().unwrap();
        for before in 30..60 {
            let text = format!("{} {token}", ".".repeat(before));
            let hex = String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
            for columns in [32, 60] {
                assert!(redactor.text(&wrap(&hex, columns, "\n")).contains("[redacted]"), "{hex}");
            }
            let base64 = wrap(&BASE64_STANDARD_NO_PAD.encode(text), 76, "\n");
            let list = json!(Vec::from_iter(base64.lines())).to_string();
            for list in [list.replace('"', "'"), list] {
                assert_ne!(redactor.text(&list), list);
            }
        }
    }
}

#[tokio::test]
async fn base64_is_read_across_a_list_of_its_lines() {
    for end in ["", "\n"] {
        let lines = |secret: &str| {
            let base64 = BASE64_STANDARD.encode(format!("{0} {secret} {0}", ".".repeat(44)));
            Vec::from_iter(wrap(&base64, 76, "\n").lines().map(|line| format!("{line}{end}")))
        };
        let listed = |secret| Payload::from(json!([lines(secret), "next"]));
        let hidden = Payload::from(json!([vec!["[redacted]"; lines(KEY).len()], "next"]));
        assert_eq!(value(listed(KEY)).await, hidden);
        let escaped = listed(KEY).to_json().replace('L', r"\u004c");
        assert_eq!(value(Payload::parse(&escaped).unwrap()).await, hidden);
        assert_eq!(value(listed("harmless")).await, listed("harmless"));

        for joint in ["', '", "'\n '"] {
            let printed =
                |secret| format!("('{}')", lines(secret).join(joint).replace("\n'", "\\n'"));
            let whole = lines("[redacted]").concat().replace('\n', "");
            assert!(value(printed(KEY)).await.as_str().unwrap().contains(&whole));
            assert_eq!(value(printed("harmless")).await, &*printed("harmless"));
        }
    }
}

#[tokio::test]
async fn the_cell_after_base64_stays() {
    let row =
        |secret: &str| json!([BASE64_STANDARD.encode(format!("{secret} {:>20}", 1)), "admin", 3]);
    assert_eq!(value(Payload::from(row(KEY))).await, Payload::from(row("[redacted]")));
}

#[test]
fn hex_may_be_wrapped_or_cut() {
    let redactor = rules().redactor().unwrap();
    let hex = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
    for before in 0..30 {
        let text = |secret| format!("{} {secret} and more", ".".repeat(before));
        let expected = hex(&text("@")).replace("40", "[redacted]");
        for line_break in ["\n", "\r\n"] {
            let redacted = redactor.text(&wrap(&hex(&text(KEY)), 60, line_break)).into_owned();
            assert_eq!(redacted.replace(line_break, ""), expected);
        }
        let whole = hex(&text(KEY));
        assert_eq!(redactor.text(&whole[1..]), &expected[1..]);
        assert_eq!(redactor.text(&whole[..whole.len() - 1]), &expected[..expected.len() - 1]);
    }
    let redactor = rules().pattern(r"\b[0-9a-f]{32}\b").redactor().unwrap();
    assert_eq!(redactor.text(&format!(r"b'\x00{}'", "0f".repeat(16))), r"b'\x00[redacted]'");
}

#[tokio::test]
async fn bytes_are_read_where_they_are_written_as_numbers() {
    let file = |secret: &str| format!("é KEY={secret}\n").into_bytes();
    let buffer = |secret| Payload::from(json!({"type": "Buffer", "data": file(secret)}));
    assert_eq!(value(buffer(KEY)).await, buffer("[redacted]"));
    let expected = format!("read {} ok", json!(file("[redacted]")));
    let signed: Vec<_> = file(KEY).into_iter().map(u8::cast_signed).collect();
    for list in [format!("{signed:?}"), format!("{:?}", file(KEY)).replace(',', "")] {
        assert_eq!(value(format!("read {list} ok")).await, &*expected);
    }
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    for prefix in ["", "0x", "\\x"] {
        let given = format!("{prefix}{}", hex(&file(KEY)));
        assert_eq!(value(&*given).await, &*given.replace(&hex(KEY.as_bytes()), "[redacted]"));
    }
    let temperatures = json!((65..90).collect::<Vec<_>>()).to_string();
    assert_eq!(rules().pattern("[A-Z]{20}").redactor().unwrap().text(&temperatures), temperatures);
}

#[test]
fn a_malformed_pattern_is_named_and_not_quoted() {
    let error = rules().pattern("hunter2(").redactor().unwrap_err().to_string();
    assert_eq!(error, "pattern 2 is not a usable regular expression: unclosed group");
}

#[test]
fn the_columns_of_a_table_are_no_margins() {
    let table = format!("{}{}\n", "1\t".repeat(20), "a".repeat(64)).repeat(3);
    assert_eq!(rules().redactor().unwrap().text(&table), table);
}

#[tokio::test]
async fn the_protocols_own_members_hide_no_secret() {
    let schema = json!({"properties": {KEY: {"pattern": KEY}}, "required": [KEY], "$id": KEY});
    let given = json!({
        "nextCursor": BASE64_STANDARD.encode(format!("/page/2?key={KEY}")),
        "capabilities": {"experimental": {KEY: KEY}},
        "tools": [{"name": KEY, "inputSchema": schema}],
        "_meta": {"requestId": KEY, "mimeType": AWS, KEY: 1},
        "contents": [{"blob": KEY}, {"type": "image", "data": format!("AA{AWS}")}],
        "taskId": "task-a1a1a1a1a1a1a1a1a1a1a1a1b",
    });
    let mut result = through(rules(), &given.to_string()).await;
    assert_eq!(result.remove("taskId").unwrap(), "task-a1a1a1a1a1a1a1a1a1a1a1a1b");
    assert!(!result.to_json().contains("a1a1") && !result.to_json().contains(AWS), "{result}");
    assert_eq!(result["nextCursor"], &*BASE64_STANDARD.encode("/page/2?key=[redacted]"));
}

#[tokio::test]
async fn text_past_a_limit_is_replaced_whole() {
    assert_eq!(value(format!("harmless enough %{}41", "25".repeat(17))).await, "[redacted]");
    let redactor = Redact::new().literal("x").redactor().unwrap();
    assert_eq!(redactor.text(&"x ".repeat(200_001)), "[redacted]");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The entries of an archive with another file first, as a writer that streams makes them.
fn zip(bytes: &[u8]) -> Vec<u8> {
    let entry = |bytes: &[u8]| {
        let header = [&b"PK\x03\x04\x14\0\x08\0\x08\0"[..], &[0; 16], b"\x01\0\0\0f"].concat();
        let mut encoder = DeflateEncoder::new(header, Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    [entry(b"another file"), entry(bytes)].concat()
}

#[tokio::test]
async fn a_compressed_file_is_withheld_if_it_holds_a_secret() {
    let hidden = BASE64_STANDARD.encode("[redacted]");
    // The secret lies across the end of the first 128 KiB.
    let numbers: String = (0..30_000).map(|n| format!("{n}, ")).collect();
    let file = |last: &str| format!("{} {last}\n", &numbers[..(128 << 10) - 9]).into_bytes();
    type Compress = fn(&[u8]) -> Vec<u8>;
    let forms: [Compress; 5] =
        [gzip, zlib, zip, |it| [gzip(b"first"), gzip(it)].concat(), |it| zip(&gzip(it))];
    for form in forms {
        for (last, is_secret) in [(KEY, true), ("nothing", false)] {
            let blob = BASE64_STANDARD.encode(form(&file(last)));
            let result = through(rules(), &json!({"contents": [{"blob": blob}]}).to_string()).await;
            assert!(result["contents"][0]["blob"] == if is_secret { &*hidden } else { &*blob });
        }
    }
    let amid_text = format!("state {} ok", BASE64_STANDARD.encode(gzip(b"PASSWORD=open sesame")));
    assert_eq!(value(amid_text).await, &*format!("state {hidden} ok"));
    let bomb = BASE64_STANDARD.encode(gzip(&vec![0; 1 << 20]));
    assert_eq!(value(bomb).await, "[redacted]");
}

#[tokio::test]
async fn a_secret_that_is_split_over_blocks_is_taken_from_each() {
    let long = "and so on ".repeat(2000);
    let (start, end) = (format!("{long}\ntok-1"), format!("2345\n{long}"));
    let (redacted_start, redacted_end) =
        (format!("{long}\n[redacted]"), format!("[redacted]\n{long}"));
    for (given, expected) in [
        (
            &["a \"tok", "-12", "", "345\" tok-12345"][..],
            &["a \"[redacted]", "[redacted]", "", "[redacted]\" [redacted]"][..],
        ),
        (&[KEY, "b2b2 c"], &["[redacted]", "[redacted] c"]),
        (&[r#"> {"password":"a"#, r#"b"}"#], &[r#"> {"password":"[redacted]"#, r#"[redacted]"}"#]),
        (&["PASSWORD=a", "USER=b"], &["PASSWORD=[redacted]", "USER=b"]),
        (&[&start, &end], &[&redacted_start, &redacted_end]),
    ] {
        let blocks: Vec<_> =
            given.iter().map(|text| json!({"type": "text", "text": text})).collect();
        let result = through(rules(), &json!({"content": blocks}).to_string()).await;
        assert_eq!(column(&result["content"], "text"), expected);
    }
}

#[test]
fn quoted_printable_may_break_a_line_anywhere_in_a_secret() {
    let redactor = rules().redactor().unwrap();
    for secret in [KEY, AWS, "password=3Dopen-sesame"] {
        for cut in (1..secret.len()).filter(|cut| !secret[..*cut].ends_with(['=', '3'])) {
            let (start, end) = secret.split_at(cut);
            let mail = format!("{start:>75}=\r\n{end}\r\nBye");
            let read = redactor.text(&mail).replace("=\r\n", "");
            assert!(read.ends_with("[redacted]\r\nBye"), "{mail} {read}");
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Encoding {
    Json,
    JsonAsPhp,
    JsonAllEscaped,
    JsonLines,
    Percent,
    Html,
    Base64,
    UrlSafe,
    Wrapped(usize),
    Utf16,
}

impl Encoding {
    fn any() -> impl Strategy<Value = Self> {
        use Encoding::*;
        let all = vec![Json, JsonAsPhp, JsonAllEscaped, JsonLines, Percent, Html, Base64, UrlSafe];
        prop::sample::select([all, vec![Wrapped(64), Wrapped(76), Utf16]].concat())
    }

    fn encode(self, text: &str) -> String {
        let each = |escape: fn(u8) -> String| -> String {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric();
            text.bytes()
                .map(|it| if is_plain(it) { char::from(it).into() } else { escape(it) })
                .collect()
        };
        match self {
            Self::Json => json!({"v": text}).to_string(),
            Self::JsonAsPhp => json!({"v": text}).to_string().replace('/', "\\/"),
            Self::JsonAllEscaped => format!(r#"{{"v":"{}"}}"#, each(|it| format!("\\u{it:04x}"))),
            Self::JsonLines => format!("{}\n{{}}", json!({"v": text})),
            Self::Percent => each(|byte| format!("%{byte:02X}")),
            Self::Html => text.replace('&', "&amp;").replace('"', "&quot;").replace('/', "&#47;"),
            Self::Base64 => BASE64_STANDARD.encode(text),
            Self::UrlSafe => BASE64_URL_SAFE_NO_PAD.encode(text),
            Self::Wrapped(columns) => wrap(&BASE64_STANDARD.encode(text), columns, "\r\n"),
            Self::Utf16 => BASE64_STANDARD.encode(utf16(text, u16::to_le_bytes)),
        }
    }

    /// What a reader makes of the text. `None` if it can no longer be read.
    fn decode(self, text: &str) -> Option<String> {
        let base64 = || {
            let symbols = text.replace(['\r', '\n', '='], "").replace('-', "+").replace('_', "/");
            BASE64_STANDARD_NO_PAD.decode(symbols).ok()
        };
        match self {
            Self::Json | Self::JsonAsPhp | Self::JsonAllEscaped | Self::JsonLines => {
                let line: Value = serde_json::from_str(text.lines().next()?).ok()?;
                Some(line["v"].as_str()?.into())
            }
            Self::Percent => {
                Some(percent_encoding::percent_decode_str(text).decode_utf8().ok()?.into())
            }
            Self::Html => {
                Some(text.replace("&#47;", "/").replace("&quot;", "\"").replace("&amp;", "&"))
            }
            Self::Base64 | Self::UrlSafe | Self::Wrapped(_) => String::from_utf8(base64()?).ok(),
            Self::Utf16 => {
                let bytes = base64()?;
                let units = bytes.as_chunks().0.iter().skip(1).map(|it| u16::from_le_bytes(*it));
                char::decode_utf16(units).collect::<Result<_, _>>().ok()
            }
        }
    }
}

/// As [`value`], without building a server and compiling the rules for each case.
fn in_a_result(text: &str) -> String {
    static RULES: LazyLock<Redactor> = LazyLock::new(|| rules().redactor().unwrap());
    let result = Payload::parse(&RULES.text(&json!({"value": text}).to_string())).unwrap();
    result["value"].as_str().unwrap().into()
}

proptest! {
    #![proptest_config(seeded(400))]

    /// Each level may stand amid prose. A reader who undoes them all finds the text without its secret.
    #[test]
    fn a_secret_is_taken_out_of_any_nesting_of_encodings(
        levels in prop::collection::vec((Encoding::any(), any::<bool>()), 0..5),
        (secret, hidden) in prop::sample::select(vec![
            (KEY, "[redacted]"),
            (AWS, "[redacted]"),
            (r#""password": "open sesame""#, r#""password": "[redacted]""#),
        ]),
        before in "[a-z ]{0,70}",
    ) {
        let encode = |inner: &str| levels.iter().fold(format!("{before} {inner}."), |text, (it, is_amid)| {
            if *is_amid { format!("Got ({}) ok", it.encode(&text)) } else { it.encode(&text) }
        });
        let redacted = in_a_result(&encode(secret));
        let read = levels.iter().rev().try_fold(redacted.clone(), |text, (encoding, is_amid)| {
            encoding.decode(if *is_amid { text.strip_prefix("Got (")?.strip_suffix(") ok")? } else { &text })
        });
        prop_assert_eq!(read, Some(format!("{before} {hidden}.")), "{}", redacted);

        let harmless = encode("nothing to see");
        prop_assert_eq!(in_a_result(&harmless), harmless);
    }
}
