//! Who may copy a database.

use threescore_tests::Server;

use super::{allowing, enter, enter_as, run_each, url_of};

#[tokio::test]
async fn only_those_who_control_a_database_get_a_copy_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let (server, url) = (Server::with_config(&allowing(folder.path())), url_of(folder.path()));
    let admin = server.connect().await;
    admin.run("CREATE TABLE t (s text MASKED WITH (FUNCTION = 'default()')); INSERT INTO t VALUES ('secret')").await;
    for (name, role) in [("operator", "db_backupoperator"), ("chief", "db_owner")] {
        admin
            .run(&format!(
                "CREATE LOGIN {name} WITH PASSWORD = 'word'; ALTER ROLE dbmanager ADD MEMBER {name}"
            ))
            .await;
        admin
            .run(&format!(
                "CREATE USER {name} FOR LOGIN {name}; ALTER ROLE {role} ADD MEMBER {name}"
            ))
            .await;
    }
    admin.run("GRANT SELECT ON t TO operator; CREATE USER reader PASSWORD 'word'").await;
    admin
        .run("CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'S3 Access Key', SECRET = 'a:b'")
        .await;

    let operator = enter_as(&server, "warehouse", "operator").await.unwrap();
    let backup = format!("BACKUP DATABASE warehouse TO {url}");
    run_each(&operator, &["CREATE RESTORE POINT p", &backup]).await;
    enter_as(&server, "master", "operator").await.unwrap().run(&backup).await;
    for sql in [
        "CREATE DATABASE mine CLONE warehouse",
        "RESTORE DATABASE mine FROM warehouse AT RESTORE POINT p",
        &format!("RESTORE DATABASE mine FROM {url}"),
        &format!("{backup} WITH CREDENTIAL = c"),
        "BACKUP DATABASE warehouse TO URL = 'file:///outside'",
    ] {
        assert_eq!(operator.error_code(sql).await, "42501", "{sql}");
    }
    let seen = "SELECT (SELECT count(*) FROM sys.restore_points), count(*) FROM sys.pdw_loader_backup_runs";
    assert_eq!(operator.value(seen).await, "1 3");
    assert_eq!(enter_as(&server, "warehouse", "reader").await.unwrap().value(seen).await, "0 0");

    let chief = enter_as(&server, "master", "chief").await.unwrap();
    chief.run("CREATE DATABASE copied CLONE warehouse AT RESTORE POINT p").await;
    for (user, shown) in [("chief", "secret"), ("operator", "xxxx")] {
        assert_eq!(
            enter_as(&server, "copied", user).await.unwrap().value("SELECT s FROM t").await,
            shown
        );
    }

    // A manager may drop any database, but only its owner brings it back.
    operator.run("DROP DATABASE copied WITH (FORCE)").await;
    assert_eq!(operator.error_code("RESTORE DATABASE mine FROM copied").await, "3D000");
    chief.run("RESTORE DATABASE mine FROM copied").await;
    assert_eq!(enter(&server, "mine").await.value("SELECT s FROM t").await, "secret");
}
