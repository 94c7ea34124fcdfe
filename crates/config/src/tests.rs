use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use towline_gateway::Transport;
use towline_keeper::Inherit;

use super::text::read;
use super::*;

const SAMPLE: &str = r#"
listen = "localhost:9000"
[limits]
message = "1MiB"
[servers.git]
command = "./bin/git-server"
args = ["${SET}", "${UNSET:-fallback}", "$${SET}", "$SET"]
env = { PORT = 80 }
inherit_env = ["PATH"]
cwd = "répo"
idle_timeout = "never"
"#;

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Some(Path::new("/etc/t/towline.toml")), Sources::default(), &|name| {
        (name == "SET").then(|| "\"\n[x]".into())
    })
}

#[test]
fn values_are_expanded_after_parsing_and_paths_start_at_the_file() {
    let config = parse(SAMPLE).unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:9000");
    assert_eq!(config.edge.limits.message, 1 << 20);
    let (server, _) = &config.gateway.servers["git"];
    let expected = Program {
        withheld: Vec::new(),
        sandbox: None,
        files: Default::default(),
        command: "/etc/t/bin/git-server".into(),
        args: ["\"\n[x]", "fallback", "${SET}", "$SET"].map(String::from).into(),
        env: [("PORT".into(), "80".into())].into(),
        inherit: Inherit::Only(vec!["PATH".into()]),
        cwd: Some("/etc/t/répo".into()),
        user: None,
    };
    assert!(server.transport == Transport::Stdio(expected));
    assert!(server.idle_timeout.is_none());
}

#[test]
fn a_fault_is_shown_with_its_line_and_the_way_out() {
    let check = |text: &str, place: &str, advice: &str| {
        let error = parse(text).err().unwrap().to_string();
        let line_number: usize = place.split(':').next().unwrap().parse().unwrap();
        let line = text.lines().nth(line_number - 1).unwrap();
        assert!(error.starts_with(&format!("/etc/t/towline.toml:{place}: ")), "{error}");
        assert!(error.contains(advice) && error.contains(line), "{error}");
    };
    check("[servers.a]\ncommand = 'x'\ncomand = 'y'", "3:1", "unknown key `comand`, expected one of `command`");
    check("[servers.a]\ncommand = 'x'\ntimeout = 30", "3:11", "\"30s\"");
    check("[servers.a]\ncommand = 'x'\npool = 0", "3:8", "above zero");
    check("[servers.a]\ncommand = '${NOPE}'", "2:11", "${NOPE:-default}");
    check("[servers.a]\nargs = []", "1:1", "missing key `command`");
    check("[servers.'a b']\ncommand = 'x'", "1:10", "letters, digits");
    check("[servers.towline]\ncommand = 'x'", "1:10", "reserved");
    check("[runners.a]\nurl = 'http://a'\ncommand = 'x'", "1:1", "takes no command");
    check("[runners.a]\nurl = 'a:8000'", "2:7", "http://host:8000");
    check("[servers.a]\nurl = 'http://a'\ncwd = 'x'", "1:1", "takes no command");
    check("[servers.a]\ncommand = 'x'\nprefix = 'a.b'", "3:10", "a prefix is");
    check("[servers.a]\ncommand = 'x'\nexclude = ['[']", "3:11", "unclosed");
    check("[bridge.a]\ntool = 'x'", "2:8", "SERVER/TOOL");
    check("[bridge.ping]\ntool = 'a/b'", "1:9", "itself");
    check("[limits]\npublic_url = 'https://a'", "2:1", "before the first [table]");
    check("[servers.a]\ncommand = 'x'\nallowed_hosts = ['a']", "3:1", "before the first [table]");
    check("[[rules]]\non = '*'\nthen = 'ask'\n'listen' = 'a'", "4:1", "before the first [table]");
    check("servers.database.args = []", "1:9", "missing key `command`");
    for password in ["b/c", "/c", "1/c", "1?c", "1?c=d", "1?c=d&e=f", "1#c"] {
        check(&format!("database = 'postgres://a:{password}@d/e'"), "1:12", "percent-encode");
    }
    check("database = 'postgres://a@d:99999/e'", "1:12", "host:5432");
    check("database = 'postgres://d/e?password=a#b'", "1:12", "# as %23");
    check("database = 'postgresql+psycopg://a:b@d/e'", "1:12", "postgres://user@host");
    check("listen = '8003'", "1:10", "127.0.0.1:8003");
    check("\nallowed_origins = ['*']", "2:19", "no path or wildcard");
    check("listen = 'é", "1:12", "expected `'`");
}

#[test]
fn an_error_says_whether_a_variable_is_not_set() {
    let error = parse("listen = '${NOPE}'").err().unwrap();
    assert!(error.is_unset_variable());
    let advice = "the variable NOPE is not set; set it, write ${NOPE:-default}, or leave it to a shell with $${NOPE}";
    assert!(error.headline().ends_with(advice), "{error}");
    for text in ["listen = '${NOPE'", "listen = '${NO PE}'", "listen = 'the variable A is not set; set it'"] {
        assert!(!parse(text).err().unwrap().is_unset_variable(), "{text}");
    }
}

#[test]
fn a_database_url_may_have_an_at_sign_in_its_credentials() {
    for url in ["postgres://d/e?user=a@b&password=c@d", "postgres://a%40b@d/e%40f?application_name=g%40h"] {
        assert!(parse(&format!("database = '{url}'")).is_ok(), "{url}");
    }
}

#[test]
fn keys_over_plain_http_are_warned_of_unless_the_host_is_this_machine() {
    for (host, is_exposed) in [("localhost:1", false), ("[::1]", false), ("localhost.example.net", true)] {
        let warnings = parse(&format!("[jwt]\nissuer = 'http://{host}'")).unwrap().warnings();
        assert_eq!(warnings.iter().any(|warning| warning.contains("plain HTTP")), is_exposed, "{host}");
    }
}

#[test]
fn every_unicode_encoding_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("towline.toml");
    let marked = format!("\u{feff}{SAMPLE}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(read(&path).unwrap(), SAMPLE);
    }
    std::fs::write(&path, b"\n# caf\xe9").unwrap();
    assert!(read(&path).unwrap_err().to_string().contains(":2:6: this is not UTF-8"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_loads_or_names_itself(at: prop::sample::Index, insert in r#"[\[\]{}"'$=.\n#é0-9a-c:-]{1,3}"#) {
        let mut text = SAMPLE.to_owned();
        text.insert_str(SAMPLE.floor_char_boundary(at.index(SAMPLE.len())), &insert);
        if let Err(error) = parse(&text) {
            prop_assert!(error.to_string().starts_with("/etc/t/towline.toml:"));
        }
    }

    #[test]
    fn no_part_of_a_password_is_taken_for_the_address(password in "[1a/?#@=&:]{0,8}") {
        if parse(&format!("database = 'postgres://a:{password}@d/e'")).is_ok() {
            let url = url::Url::parse(&format!("postgres://a:{password}@d/e")).unwrap();
            prop_assert_eq!((url.host_str(), url.path(), url.query()), (Some("d"), "/e", None));
        }
    }

    #[test]
    fn any_text_can_be_written_so_that_it_is_not_expanded(text in "[a{}$:-]{0,12}") {
        prop_assert_eq!(expand::text(&expand::literal(&text), &|_| None), Ok(text));
    }
}
