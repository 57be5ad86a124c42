//! `threescore sql`, and the example that is run with it.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use threescore_tests::{ADMIN_PASSWORD, Server, binary};

const SCRIPT: &str = "/* GO\nGO\n*/\nCREATE OR ALTER PROC greet @who nvarchar(9) AS\n\
    PRINT 'greeting';\nSELECT N'¡Hola,\nGO\n' + @who AS [It's me];\ngo -- again\n\nEXEC greet N'Zoë'\nGO 2\n";

struct Outcome {
    succeeded: bool,
    out: String,
    err: String,
}

fn client(server: &Server) -> Command {
    let mut command = Command::new(binary());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
        command.env_remove(name);
    }
    command.arg("sql").env("PGHOST", "127.0.0.1").env("PGPORT", server.port().to_string());
    command.env("PGPASSWORD", ADMIN_PASSWORD);
    command
}

fn run(command: &mut Command, input: &[u8]) -> Outcome {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        succeeded: output.status.success(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

#[test]
fn a_script_means_the_same_however_it_was_saved() {
    let server = Server::start();
    let windows = format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for saved in [
        SCRIPT.into(),
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let outcome = run(&mut client(&server), &saved);
        assert_eq!(outcome.err, "greeting\ngreeting\n");
        assert_eq!(outcome.out, "it's me\n¡Hola,\nGO\nZoë\n".repeat(2));
        assert!(outcome.succeeded);
    }
    for unreadable in [&b"SELECT 'Zo\xeb'"[..], &utf16(u16::to_le_bytes)[2..20]] {
        let outcome = run(&mut client(&server), unreadable);
        assert!(!outcome.succeeded && outcome.err.contains("not valid UTF-8"), "{}", outcome.err);
    }
}

#[test]
fn the_first_error_stops_the_script_and_names_its_line() {
    let server = Server::start();
    for (fault, report) in [
        ("SELECT 1 / (n - 1) FROM (SELECT 1 AS n) t", "input:5: division by zero (22012)"),
        ("SELECT 'é',\n  nothing", "input:6: column \"nothing\" does not exist (42703)"),
        ("SELECT 1 +\n\n)", "input:7: syntax error at or near \")\" (42601)"),
        ("PRINT 'open", "input:5: unterminated quoted string"),
        ("EXEC ('PRINT 1\nTHROW 50002, ''no'', 1')", "input:5: no (P0001)"),
    ] {
        let script =
            format!("PRINT 'first'\nGO\n\nSET NOCOUNT ON\n{fault}\nGO\nPRINT 'unreached'\n");
        let script =
            if fault.ends_with("open") { script.replace("'unreached'", "") } else { script };
        let outcome = run(&mut client(&server), script.as_bytes());
        assert!(
            outcome.err.starts_with("first\n") && outcome.err.contains(report),
            "{}",
            outcome.err
        );
        assert!(!outcome.succeeded && !outcome.err.contains("unreached"));
    }
}

#[test]
fn the_environment_says_how_to_connect() {
    let (server, stranger) = (Server::start(), Server::start());
    let ask = |settings: &[(&str, &str)]| {
        let query = "SELECT current_database() AS name, NULL AS nothing";
        run(client(&server).args(["-c", query]).envs(settings.iter().copied()), b"")
    };
    let certificate = |of: &Server| of.data_dir().join("tls/certificate.pem").display().to_string();
    let trusting = |of| ask(&[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &certificate(of))]);
    assert_eq!(trusting(&server).out, "name\tnothing\nwarehouse\tNULL\n");
    assert!(trusting(&stranger).err.contains("invalid peer certificate"));
    assert_eq!(ask(&[("PGDATABASE", "master")]).out, "name\tnothing\nmaster\tNULL\n");
    assert!(ask(&[("PGPASSWORD", "wrong")]).err.contains("password authentication failed"));
    assert!(ask(&[("PGSSLMODE", "disable")]).err.contains("needs TLS"));
    assert!(run(client(&server).args(["-f", "no.sql"]), b"").err.contains("cannot read no.sql"));
}

#[test]
fn the_retail_example_prints_its_reports() {
    let server = Server::start();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/retail");
    let mut scripts: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    scripts.retain(|path| path.extension().is_some_and(|extension| extension == "sql"));
    scripts.sort();
    let mut printed = String::new();
    for script in scripts {
        let outcome = run(client(&server).arg("-f").arg(script), b"");
        assert!(outcome.succeeded, "{}", outcome.err);
        printed += &outcome.out;
    }
    assert_eq!(printed, std::fs::read_to_string(folder.join("reports.txt")).unwrap());
}

#[test]
fn a_joined_update_that_t_sql_would_read_otherwise_warns() {
    let server = Server::start();
    let warns = |update: &str| {
        let script = format!("CREATE TABLE #t (k int, v int) CREATE TABLE #d (k int) {update}");
        let outcome = run(&mut client(&server), script.as_bytes());
        assert!(outcome.succeeded, "{}", outcome.err);
        outcome.err.contains("WARNING")
    };
    assert!(warns("UPDATE #t SET v = 0 FROM #t x JOIN #d d ON d.k = x.k"));
    assert!(!warns("UPDATE x SET v = 0 FROM #t x JOIN #d d ON d.k = x.k"));
    assert!(!warns("UPDATE #t SET v = x.v FROM #t x WHERE x.k = #t.k + 1"));
}

#[test]
fn a_transaction_that_is_left_open_gets_a_warning() {
    let server = Server::start();
    let open = run(&mut client(&server), b"BEGIN TRAN; CREATE TABLE t (a int)");
    assert!(open.succeeded && open.err.contains("rolled back"), "{}", open.err);
    let closed = run(&mut client(&server), b"BEGIN TRAN; CREATE TABLE t (a int); COMMIT");
    assert!(closed.succeeded && closed.err.is_empty(), "{}", closed.err);
}
