//! The audit log and the alerts.

use std::fs;

use threescore_tests::Server;

use super::{files_holding, log_in};

const LOG: &str = "sys.fn_get_audit_file('*', DEFAULT, DEFAULT)";

#[tokio::test]
async fn logins_and_statements_are_recorded_while_auditing_is_on() {
    let mut server = Server::start();
    let admin = server.connect().await;
    admin
        .run("CREATE TABLE t (a int); CREATE USER u PASSWORD 'word'; GRANT INSERT ON t TO u")
        .await;
    admin.run("ALTER DATABASE warehouse SET AUDITING ON").await;
    log_in(&server, "u", "wrong").await.err().unwrap();
    let mut login = server.login();
    let user =
        server.try_connect(login.user("u").password("word").application_name("app")).await.unwrap();
    user.run("INSERT INTO t VALUES (1), (2); SELECT 1").await;
    user.execute("INSERT INTO t VALUES ($1)", &[&3]).await.unwrap();
    user.query("SELECT a FROM t", &[]).await.unwrap_err();
    user.error_code("SELEC").await;
    user.run("EXEC ('SELECT ' + '2')").await;
    admin.run("EXECUTE AS USER = 'u'; REVERT; ALTER DATABASE warehouse SET AUDITING OFF").await;
    user.run("SELECT 'unrecorded'").await;
    server.kill();
    server.restart();

    let columns = "action_id, succeeded, server_principal_name, database_principal_name, statement, affected_rows, sqlstate";
    let admin = server.connect().await;
    assert_eq!(
        admin.rows(&format!("SELECT {columns} FROM {LOG}")).await,
        [
            "DBAF 0 u NULL NULL NULL 28P01",
            "DBAS 1 u u NULL NULL NULL",
            "BCM 1 u u INSERT INTO t VALUES (1), (2) 2 NULL",
            "BCM 1 u u SELECT 1 1 NULL",
            "BCM 1 u u INSERT INTO t VALUES ($1) 1 NULL",
            "BCM 0 u u SELECT a FROM t NULL 42501",
            "BCM 0 u u SELEC NULL 42601",
            "BCM 1 u u SELECT 2 NULL NULL",
            "BCM 1 u u EXEC ('SELECT ' + '2') NULL NULL",
            "BCM 1 admin dbo EXECUTE AS USER = 'u' NULL NULL",
            "BCM 1 admin u REVERT NULL NULL",
            "BCM 1 admin dbo ALTER DATABASE warehouse SET AUDITING OFF NULL NULL",
        ]
    );
    let rest = "database_name, client_ip, application_name, duration_milliseconds >= 0, event_time < now()";
    let sql = format!("SELECT {rest} FROM {LOG} WHERE statement = 'SELECT 1'");
    assert_eq!(admin.value(&sql).await, "warehouse 127.0.0.1 app t t");
    let outside =
        "SELECT count(*) FROM sys.fn_get_audit_file('../../data/format', DEFAULT, DEFAULT)";
    assert_eq!(admin.value(outside).await, "0");
}

#[tokio::test]
async fn no_password_reaches_a_log_a_view_or_a_file() {
    const PASSWORD: &str = "kW7qZx2Vb9Lm";
    let server = Server::with_config("[audit]\nserver = true");
    let admin = server.connect().await;
    admin.run("ALTER DATABASE CURRENT SET AUDITING ON; ALTER DATABASE CURRENT SET THREAT_DETECTION ON").await;
    admin.run(&format!("CREATE LOGIN a WITH PASSWORD = '{PASSWORD}'")).await;
    admin.execute(&format!("CREATE ROLE b LOGIN PASSWORD '{PASSWORD}'"), &[]).await.unwrap();
    admin.run(&format!("EXEC ('ALTER LOGIN a WITH PASSWORD = ''{PASSWORD}''')")).await;
    let change = format!("ALTER LOGIN a WITH PASSWORD = '{PASSWORD}' OLD_PASSWORD = '{PASSWORD}'");
    admin.run(&change).await;
    let built = "EXEC ('ALTER LOGIN a WITH PASSWORD = ''' + @p + '''')";
    admin.run(&format!("DECLARE @p varchar(20) = '{PASSWORD}'; {built}")).await;
    for mistyped in [
        "CRATE LOGIN c WITH PASSWORD = '#'",
        "CREATE LOGIN c WITH PASSWORD = #",
        "ALTER USER b PASSWORD '#",
    ] {
        admin.error_code(&mistyped.replace('#', PASSWORD)).await;
    }
    log_in(&server, "admin", PASSWORD).await.err().unwrap();
    log_in(&server, "b", PASSWORD).await.unwrap();

    let recorded = admin.value(&format!("SELECT statement FROM {LOG}")).await;
    assert!(recorded.contains("CREATE LOGIN a WITH PASSWORD = '***'"));
    for view in [
        "pg_authid",
        "pg_shadow",
        "pg_stat_activity",
        "sys.dm_pdw_exec_requests",
        "sys.dm_pdw_errors",
        "sys.sql_logins",
        "sys.threat_alerts",
    ] {
        let shown = admin.value(&format!("SELECT * FROM {view}")).await;
        assert!(!shown.contains(PASSWORD) && !shown.contains("SCRAM"), "{view}: {shown}");
    }
    assert!(files_holding(server.data_dir().parent().unwrap(), PASSWORD).is_empty());
}

#[tokio::test]
async fn days_past_their_retention_are_removed() {
    let mut server = Server::with_config("[audit]\nserver = true\nretention_days = 30");
    server.connect().await.run("SELECT 'recent'").await;
    let old = server.data_dir().with_extension("audit").join("server/2001-01-01.jsonl");
    fs::write(&old, "").unwrap();
    server.restart();
    let sql = "SELECT count(*) FROM sys.fn_get_audit_file('server/') WHERE statement = 'SELECT ''recent'''";
    assert_eq!(server.connect().await.value(sql).await, "1");
    assert!(!old.exists());
}

#[tokio::test]
async fn each_kind_of_threat_raises_its_alert_once() {
    let server = Server::with_config("[audit]\nsuspicious_networks = [\"127.0.0.0/8\"]");
    let admin = server.connect().await;
    admin.run("CREATE USER u PASSWORD 'word'; CREATE TABLE t (name text)").await;
    let injection = "SELECT * FROM t WHERE name = '' OR '1' = '1'";
    admin.run(injection).await;
    admin.run("ALTER DATABASE warehouse SET THREAT_DETECTION ON").await;
    admin.run("SELECT * FROM t WHERE 1 = 1 AND name = 'x' -- it's fine").await;
    let alerts = "SELECT alert_type, severity, login_name FROM sys.threat_alerts";
    assert_eq!(admin.value(alerts).await, "");

    admin.run(injection).await;
    admin.run(injection).await;
    admin.error_code("SELECT * FROM t WHERE name = 'O'Brien'").await;
    for _ in 0..10 {
        log_in(&server, "u", "guess").await.err().unwrap();
    }
    log_in(&server, "u", "word").await.unwrap();
    server.try_connect(server.login().application_name("sqlmap/1.8")).await.unwrap();
    assert_eq!(
        admin.rows(alerts).await,
        [
            "PotentialSqlInjection high admin",
            "VulnerabilityToSqlInjection medium admin",
            "BruteForce high u",
            "BruteForce high u",
            "SuspiciousIpAnomaly medium u",
            "PrincipalAnomaly medium u",
            "HarmfulApplication high admin",
        ]
    );
}
