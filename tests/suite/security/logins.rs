//! Who gets in, and for how long.

use std::process::Command;

use threescore_tests::{ADMIN_PASSWORD, Server, binary};

use super::log_in;

#[tokio::test]
async fn a_login_needs_a_user_and_stays_subject_to_changes() {
    let mut server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE LOGIN l WITH PASSWORD = 'first'; CREATE TABLE t (a int)").await;
    assert_eq!(log_in(&server, "l", "first").await.err().unwrap(), "42501");
    server.try_connect(server.login().user("l").password("first").dbname("master")).await.unwrap();

    admin.run("CREATE USER u FROM LOGIN l; GRANT SELECT ON t TO u").await;
    let user = log_in(&server, "l", "first").await.unwrap();
    assert_eq!(user.value("SELECT USER_NAME(), SUSER_SNAME(), count(*) FROM t").await, "u l 0");
    let change = |old| format!("ALTER LOGIN l WITH PASSWORD = 'second' OLD_PASSWORD = '{old}'");
    assert_eq!(user.error_code(&change("wrong")).await, "28P01");
    user.run(&change("first")).await;
    assert_eq!(log_in(&server, "l", "first").await.err().unwrap(), "28P01");

    for (close, code, open) in [
        ("ALTER LOGIN l DISABLE", "28000", "ALTER LOGIN l ENABLE"),
        ("REVOKE CONNECT FROM u", "42501", "GRANT CONNECT TO u"),
        ("DENY CONNECT TO public", "42501", "GRANT CONNECT TO public"),
        ("ALTER USER u VALID UNTIL '2001-01-01'", "28P01", "ALTER USER u VALID UNTIL 'infinity'"),
        ("ALTER LOGIN l CONNECTION LIMIT 1", "53300", "ALTER LOGIN l CONNECTION LIMIT -1"),
    ] {
        admin.run(close).await;
        assert_eq!(log_in(&server, "l", "second").await.err().unwrap(), code, "{close}");
        admin.run(open).await;
    }

    server.kill();
    server.restart();
    let user = log_in(&server, "l", "second").await.unwrap();
    user.run("SELECT a FROM t").await;
    server.connect().await.run("DROP LOGIN l").await;
    assert_eq!(user.error_code("SELECT a FROM t").await, "42501");
}

#[tokio::test]
async fn a_role_enters_any_database_that_has_not_shut_it_out() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE USER r PASSWORD 'word'; ALTER ROLE r SET statement_timeout = '7s'").await;
    assert_eq!(
        log_in(&server, "r", "word").await.unwrap().value("SHOW statement_timeout").await,
        "7s"
    );
    let as_admin = server
        .try_connect(server.login().user("r").password("word").options("-c role=admin"))
        .await;
    assert_eq!(as_admin.err().unwrap().code().unwrap().code(), "42501");

    let master = server.try_connect(server.login().dbname("postgres")).await.unwrap();
    master.run("REVOKE CONNECT ON DATABASE warehouse FROM PUBLIC").await;
    assert_eq!(log_in(&server, "r", "word").await.err().unwrap(), "42501");
    master.run("GRANT CONNECT ON DATABASE warehouse TO r").await;
    log_in(&server, "r", "word").await.unwrap();
    assert_eq!(master.error_code("DROP ROLE r").await, "2BP01");
}

#[tokio::test]
async fn the_server_roles_manage_logins_and_databases_and_no_more() {
    let server = Server::start();
    let setup = "CREATE USER m PASSWORD 'word';
        ALTER ROLE loginmanager ADD MEMBER m; ALTER ROLE dbmanager ADD MEMBER m";
    server.connect().await.run(setup).await;
    let manager = log_in(&server, "m", "word").await.unwrap();
    manager
        .run("CREATE LOGIN made WITH PASSWORD = 'made'; ALTER LOGIN made DISABLE; DROP LOGIN made")
        .await;
    for sql in [
        "ALTER LOGIN admin WITH PASSWORD = 'mine'",
        "CREATE LOGIN s SUPERUSER",
        "CREATE TABLE t (a int)",
    ] {
        assert_eq!(manager.error_code(sql).await, "42501", "{sql}");
    }
    manager.run("CREATE DATABASE own").await;
    let owner = server.try_connect(server.login().user("m").password("word").dbname("own")).await;
    assert_eq!(owner.unwrap().value("CREATE TABLE t (a int); SELECT USER_NAME()").await, "dbo");
    manager.run("DROP DATABASE own WITH (FORCE)").await;
}

#[tokio::test]
async fn grants_of_concurrent_transactions_all_take_effect() {
    let server = Server::start();
    let (first, second) = (server.connect().await, server.connect().await);
    first.run("CREATE TABLE t (a int); CREATE ROLE a; CREATE ROLE b").await;
    first.run("BEGIN; GRANT SELECT ON t TO a; CREATE ROLE unseen").await;
    assert_eq!(second.error_code("INSERT INTO t VALUES (1); SET ROLE unseen").await, "22023");
    tokio::join!(second.run("GRANT SELECT ON t TO b"), first.run("COMMIT"));
    let held =
        "SELECT has_table_privilege('a', 't', 'SELECT'), has_table_privilege('b', 't', 'SELECT')";
    assert_eq!(first.value(held).await, "t t");
}

#[tokio::test]
async fn firewall_rules_come_from_the_file_and_from_sql_and_last() {
    let mut server = Server::with_config("[firewall.rules]\noffice = \"203.0.113.0/24\"");
    let admin = server.connect().await;
    admin.run("EXEC sp_set_firewall_rule N'six', '2001:db8::1', '2001:db8::ff'").await;
    admin.run("EXEC sp_set_firewall_rule N'gone', '192.0.2.1', '192.0.2.1'").await;
    admin.run("EXEC sp_set_firewall_rule N'six', '2001:db8::2', '2001:db8::ff'").await;
    admin.run("EXEC sp_delete_firewall_rule N'gone'").await;
    for (sql, code) in [
        ("EXEC sp_set_firewall_rule N'bad', '192.0.2.9', '192.0.2.1'", "22023"),
        ("EXEC sp_set_firewall_rule N'bad', '192.0.2.1', '2001:db8::1'", "22023"),
        ("EXEC sp_set_firewall_rule N'bad', 'host', 'host'", "22023"),
        ("EXEC sp_delete_firewall_rule N'gone'", "42704"),
        ("EXEC sp_delete_firewall_rule N'office'", "55P02"),
    ] {
        assert_eq!(admin.error_code(sql).await, code, "{sql}");
    }
    server.kill();
    server.restart();
    let rules = "SELECT name, start_ip_address, end_ip_address FROM sys.firewall_rules ORDER BY id";
    assert_eq!(
        server.connect().await.rows(rules).await,
        ["office 203.0.113.0 203.0.113.255", "six 2001:db8::2 2001:db8::ff"]
    );
}

#[tokio::test]
async fn the_administrator_is_reset_only_while_the_server_is_stopped() {
    let mut server = Server::start();
    let mut reset = Command::new(binary());
    reset.args(["reset-password", "--data-dir"]).arg(server.data_dir());
    reset.env_remove("THREESCORE_ADMIN_PASSWORD");
    server.connect().await.run("ALTER LOGIN admin DISABLE").await;
    let refused = reset.output().unwrap();
    assert!(
        !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("in use")
    );

    server.stop();
    let shown = String::from_utf8(reset.output().unwrap().stdout).unwrap();
    server.restart();
    assert_eq!(log_in(&server, "admin", ADMIN_PASSWORD).await.err().unwrap(), "28P01");
    log_in(&server, "admin", shown.split_whitespace().last().unwrap()).await.unwrap();
}
