//! `proxy --check`, and mistakes in the configuration.

use crate::support::{Ran, command, configured, proxy_command, run};

async fn check(config: &str) -> Ran {
    let folder = configured(config);
    std::fs::create_dir_all(folder.path().join("skills/a")).unwrap();
    let skill = "---\nname: a\ndescription: A skill\n---\n";
    std::fs::write(folder.path().join("skills/a/SKILL.md"), skill).unwrap();
    let tokens =
        [("ALICE_TOKEN", "a"), ("BOB_TOKEN", "b"), ("POLICY_TOKEN", "p"), ("API_KEY", "k")];
    let ran = run(proxy_command(folder.path()).arg("--check").envs(tokens)).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 2, "a check makes no file");
    ran
}

#[tokio::test]
async fn the_chains_follow_the_file_however_it_was_saved() {
    let config = "# Grüße\n[[layer]]\nuse = 'timeout'\nlimit_ms = 9\n[[layer]]\nuse = 'audit'\n\
                  file = 'log'\n[[layer]]\nuse = 'timeout'\nlimit_ms = 5\n";
    for saved in [config.to_owned(), format!("\u{feff}{}", config.replace('\n', "\r\n"))] {
        let ran = check(&saved).await;
        assert!(ran.stdout.contains("first\n  timeout\n  audit\n  timeout-2\n"), "{ran:?}");
    }
}

#[tokio::test]
async fn every_configuration_in_the_manual_is_valid() {
    let read = |page| std::fs::read_to_string(format!("../../docs/{page}.md")).unwrap();
    let manual = read("proxy") + &read("access") + &read("authorization");
    let examples: Vec<_> =
        manual.split("```toml\n").skip(1).filter_map(|it| it.split("```").next()).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let ran = check(example).await;
        assert_eq!(ran.code, 0, "{example}\n{ran:?}");
    }
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line_and_fix() {
    let access = "[[layer]]\nuse = 'access'\ndefault = 'allow'\n[[layer.rules]]\neffect = 'deny'\n";
    let cases = [
        ("", 1, "leave out --config"),
        ("\n[[layer]]\nuse = 'audit'\nfiel = 'a'", 4, "did you mean `file`?"),
        ("[[layer]]\nuse = 'audti'", 2, "did you mean `audit`?"),
        ("\n[[layers]]\nuse = 'audit'", 2, "did you mean `layer`?"),
        ("[layer]\nuse = 'audit'", 1, "begin each layer with [[layer]]"),
        ("\n\n[[layer]]\nfile = 'a'", 3, "use = \"audit\""),
        ("\n[[layer]]\nuse = 'timeout'", 2, "missing field `limit_ms`"),
        ("[[layer]]\nuse = 'timeout'\nlimit_ms = '5s'", 3, "expected a nonzero"),
        ("[[layer]]\nuse = 'tasks'\nstorag = 'a'", 3, "did you mean `storage`?"),
        (
            "[[layer]]\nuse = 'trace'\n[[layer]]\nuse = 'redact'\npatterns = ['(']",
            3,
            "unclosed group",
        ),
        ("[[layer]]\nuse = 'audit'\nfile = 'absent/log'", 1, "create it"),
        ("[[layer]]\nuse = 'audit\n", 2, "expected `'`"),
        ("[callers]\nann = 'NO_SUCH_TOKEN'", 2, "`NO_SUCH_TOKEN` is unset"),
        ("[callers]\nann = 'BOB_TOKEN'\nbob = 'BOB_TOKEN'", 3, "give each its own"),
        (&format!("{access}tool = ['a']"), 6, "did you mean `tools`?"),
        (&format!("{access}tools = ['a']\ncallers = ['bbo']"), 1, "add it to [callers]"),
    ];
    for (config, line, fix) in cases {
        let ran = check(config).await;
        let is_named =
            ran.stderr.contains(&format!("proxy.toml:{line}: ")) && ran.stderr.contains(fix);
        assert!(ran.code == 2 && is_named && ran.stdout.is_empty(), "{config}\n{ran:?}");
    }
}

#[tokio::test]
async fn an_open_address_needs_callers() {
    let ran = run(&mut command(&["proxy", "--check", "--http", "0.0.0.0:0"])).await;
    assert!(ran.code == 2 && ran.stderr.contains("needs authentication"), "{ran:?}");
}
