//! `serve --demo`, `config check` and `--help`.

use std::process::Command;

use threescore_tests::{Client, Server, binary};

fn start_demo(server: &mut Server) {
    let mut command = server.command();
    command.arg("--demo");
    server.restart_with(command);
}

async fn retail(server: &Server) -> Client {
    server.try_connect(server.login().dbname("retail")).await.unwrap()
}

#[tokio::test]
async fn the_demo_is_loaded_once_and_its_queries_have_answers() {
    let mut server = Server::unstarted("");
    start_demo(&mut server);
    let (client, log) = (retail(&server).await, server.log());
    let queries: Vec<_> = log.lines().filter(|line| line.ends_with(';')).collect();
    assert_eq!(queries.len(), 4, "{log}");
    for query in queries {
        assert!(client.rows(query).await.len() >= 3, "{query}");
    }
    assert_eq!(client.run("DELETE FROM factsales WHERE soldon < '2024-03-01'").await.count, 996);

    start_demo(&mut server);
    assert!(server.log().contains("\\c retail"));
    assert_eq!(retail(&server).await.value("SELECT count(*) FROM factsales").await, "1992");
    assert_eq!(server.connect().await.value("SELECT count(*) FROM sys.tables").await, "0");
}

#[tokio::test]
async fn the_demo_leaves_a_database_of_its_name_alone() {
    let mut server = Server::start();
    server.connect().await.run("CREATE DATABASE retail").await;
    retail(&server).await.run("CREATE TABLE mine (a int)").await;
    start_demo(&mut server);
    assert!(server.log().contains("the example was not loaded"));
    assert_eq!(retail(&server).await.value("SELECT name FROM sys.tables").await, "mine");

    server.connect().await.run("DROP DATABASE retail WITH (FORCE)").await;
    start_demo(&mut server);
    assert_eq!(retail(&server).await.value("SELECT count(*) FROM dimstore").await, "3");
}

/// Its output, or else its complaint.
fn check(toml: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my.toml"), toml).unwrap();
    let mut command = Command::new(binary());
    let output =
        command.args(["config", "check", "my.toml"]).current_dir(&folder).output().unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "it made a file");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn config_check_shows_defaults_in_a_form_that_it_reads_back() {
    let shown = check("[memory]\nlimit = '2GiB'").unwrap();
    for line in
        ["limit = \"2.0 GiB\"", "max_connections = 1024", "key_file = \"threescore-data.key\""]
    {
        assert!(shown.lines().any(|it| it == line), "{line} is not in\n{shown}");
    }
    assert_eq!(check(&shown).unwrap(), shown);
}

#[test]
fn config_check_names_mistakes() {
    for (toml, named) in [
        ("[server]\n\nlisten_on = 'x'", "line 3: unknown field `listen_on`"),
        ("[server]\nmax_connections = 'many'", "server.max_connections"),
        ("[memory]\nlimit = '1MiB'", "memory.limit"),
        ("[tls]\ncertificate = 'absent.pem'\nkey = 'absent.key'", "absent.pem"),
        ("[[workload.groups]]\ndatabase = 'd'\nname = 'g'", "MIN_PERCENTAGE_RESOURCE"),
        ("[backup]\nurl = 'file:///not/allowed'", "the config file's backup"),
        ("[tokens]\nissuer = 'i'\naudience = 'a'\nkeys_file = 'absent.json'", "absent.json"),
        ("[cluster]\ncertificates = 'c'\nstorage = 'file:///no/mount'", "/no/mount"),
        (
            "[cluster]\nnodes = ['127.0.0.1:1']\ncertificates = 'absent'\nstorage = 'file:///tmp'",
            "absent",
        ),
    ] {
        let complaint = check(toml).unwrap_err();
        assert!(complaint.contains(named), "{complaint}");
    }
}

#[test]
fn config_check_shows_no_secret() {
    let endpoint = "http://ann:hunter2@127.0.0.1:1/?sig=hunter2";
    let shown = check(&format!("[[external.s3]]\nbucket = 'b'\nendpoint = '{endpoint}'")).unwrap();
    assert!(shown.contains("127.0.0.1:1") && !shown.contains("hunter2"), "{shown}");
    let complaint = check("[server]\npassword = hunter2").unwrap_err();
    assert!(complaint.contains("line 2") && !complaint.contains("hunter2"), "{complaint}");
}

/// Checks one command's help, and then that of each command under it.
fn check_help(path: &[&str]) -> usize {
    let output = Command::new(binary()).args(path).arg("-h").output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !help.starts_with("Usage"), "{path:?} has no summary");
    let entries = |heading: &str| {
        let lines = help.lines().skip_while(|line| *line != heading).skip(1);
        lines.take_while(|line| !line.is_empty()).map(str::trim).collect::<Vec<_>>()
    };
    let commands = entries("Commands:");
    let names = commands.iter().map(|line| line.split_once("  ").expect("a summary").0);
    let below =
        names.filter(|name| *name != "help").map(|name| check_help(&[path, &[name]].concat()));
    1 + below.sum::<usize>()
}

#[test]
fn every_command_has_help() {
    assert!(check_help(&[]) >= 8);
}
