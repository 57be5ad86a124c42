//! Who runs, and who waits.

use threescore_tests::{Client, Server, eventually};
use tokio::task::JoinHandle;

use super::{create_classifier, create_group};

/// The requests that have a label and have not ended, oldest first.
const STATES: &str =
    "SELECT string_agg(label || ' ' || status, ', ' ORDER BY substr(request_id, 4)::bigint)
    FROM sys.dm_pdw_exec_requests WHERE label IS NOT NULL AND end_time IS NULL";

struct Scene {
    server: Server,
    admin: Client,
}

impl Scene {
    async fn new() -> Self {
        let server = Server::start();
        let admin = server.connect().await;
        admin.run("CREATE TABLE t (v int); INSERT INTO t VALUES (1)").await;
        Self { server, admin }
    }

    /// Sends a statement on a new connection. The result is its SQLSTATE, or `ok`.
    async fn send(&self, client: Client, sql: &str, label: &str) -> JoinHandle<String> {
        let count = "SELECT count(*) FROM sys.dm_pdw_exec_requests WHERE group_name IS NOT NULL";
        let before: usize = self.admin.value(count).await.parse().unwrap();
        let sql = format!("{sql} OPTION (LABEL = '{label}')");
        let task = tokio::spawn(async move {
            let code = |error: tokio_postgres::Error| error.code().map(|it| it.code().to_owned());
            client.ask(&sql).await.map_or_else(|it| code(it).unwrap_or_default(), |_| "ok".into())
        });
        eventually(&(before + 1).to_string(), async || self.admin.value(count).await).await;
        task
    }

    /// Starts a request that holds its grant until it is killed.
    async fn hold(&self, label: &str) -> JoinHandle<String> {
        self.send(self.server.connect().await, "SELECT pg_sleep(600) FROM t", label).await
    }

    async fn kill_oldest(&self, label: &str) {
        let oldest = format!(
            "SELECT TOP 1 request_id FROM sys.dm_pdw_exec_requests
            WHERE label = '{label}' AND end_time IS NULL ORDER BY submit_time"
        );
        self.admin.run(&format!("KILL '{}'", self.admin.value(&oldest).await)).await;
    }

    async fn expect(&self, states: &str) {
        eventually(states, async || self.admin.value(STATES).await).await;
    }
}

#[tokio::test]
async fn requests_past_the_level_wait_and_start_by_importance() {
    let scene = Scene::new().await;
    scene.admin.run("ALTER DATABASE CURRENT MODIFY (SERVICE_OBJECTIVE = 'DW100c')").await;
    create_classifier(&scene.admin, "low", "smallrc", "LOW").await;
    create_classifier(&scene.admin, "high", "smallrc", "HIGH").await;
    let first = scene.hold("a").await;
    for label in ["b", "c", "d", "low", "normal", "high"] {
        scene.hold(label).await;
    }
    let waiting = "low Suspended, normal Suspended, high Suspended";
    scene.expect(&format!("a Running, b Running, c Running, d Running, {waiting}")).await;
    let queued = "SELECT (SELECT count(*) FROM sys.dm_pdw_resource_waits WHERE state = 'Queued'),
        (SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'WorkloadGroup'),
        (SELECT count(*) FROM sys.dm_pdw_exec_requests WHERE start_time IS NULL),
        (SELECT sum(total_queued_request_count) FROM sys.dm_workload_management_workload_groups_stats)";
    assert_eq!(scene.admin.value(queued).await, "3 3 3 3");
    // What is exempt does not wait.
    scene.admin.run("CREATE TABLE u (v int); INSERT INTO u VALUES (1)").await;

    scene.kill_oldest("a").await;
    assert_eq!(first.await.unwrap(), "57014");
    scene
        .expect("b Running, c Running, d Running, low Suspended, normal Suspended, high Running")
        .await;
    scene.kill_oldest("b").await;
    scene.expect("c Running, d Running, low Suspended, normal Running, high Running").await;
    scene.admin.run("ALTER DATABASE CURRENT MODIFY (SERVICE_OBJECTIVE = 'DW200c')").await;
    scene.kill_oldest("low").await;
    scene.expect("c Running, d Running, normal Running, high Running").await;
}

#[tokio::test]
async fn small_requests_overtake_a_large_one_unless_it_is_more_important() {
    let scene = Scene::new().await;
    create_classifier(&scene.admin, "large", "xlargerc", "NORMAL").await;
    create_classifier(&scene.admin, "urgent", "xlargerc", "HIGH").await;
    for label in ["large", "large", "a", "urgent", "b"] {
        scene.hold(label).await;
    }
    scene.expect("large Running, large Suspended, a Running, urgent Suspended, b Suspended").await;
    scene.kill_oldest("large").await;
    scene.expect("large Suspended, a Running, urgent Running, b Running").await;
}

#[tokio::test]
async fn a_cap_holds_a_group_back_and_a_reservation_holds_the_others() {
    let scene = Scene::new().await;
    create_group(&scene.admin, "capped", [0.0, 20.0, 20.0]).await;
    create_group(&scene.admin, "reserved", [50.0, 100.0, 25.0]).await;
    create_group(&scene.admin, "other", [0.0, 100.0, 25.0]).await;
    for label in ["capped", "capped", "other", "other"] {
        scene.hold(label).await;
    }
    let before = "capped Running, capped Suspended, other Running, other Suspended";
    scene.expect(before).await;
    for label in ["reserved"; 3] {
        scene.hold(label).await;
    }
    scene
        .expect(&format!("{before}, reserved Running, reserved Running, reserved Suspended"))
        .await;
}

#[tokio::test]
async fn importance_takes_no_reservation_and_a_cap_closes_no_pool() {
    let scene = Scene::new().await;
    create_group(&scene.admin, "reserved", [10.0, 50.0, 10.0]).await;
    scene
        .admin
        .run("ALTER WORKLOAD GROUP reserved WITH (REQUEST_MAX_RESOURCE_GRANT_PERCENT = 30)")
        .await;
    create_group(&scene.admin, "half", [50.0, 50.0, 50.0]).await;
    create_classifier(&scene.admin, "capped", "half", "HIGH").await;
    create_classifier(&scene.admin, "large", "xlargerc", "HIGH").await;
    for label in ["capped", "capped", "a", "large", "reserved", "b"] {
        scene.hold(label).await;
    }
    let rest = "a Running, large Suspended, reserved Running, b Suspended";
    scene.expect(&format!("capped Running, capped Suspended, {rest}")).await;
}

#[tokio::test]
async fn nobody_waits_for_a_queued_request_to_fill_the_result_cache() {
    let scene = Scene::new().await;
    create_group(&scene.admin, "one", [0.0, 25.0, 25.0]).await;
    let holder = scene.server.connect().await;
    let rows = "SELECT g FROM t, generate_series(1, 1000000) g OPTION (LABEL = 'one')";
    holder.run(&format!("BEGIN; DECLARE c CURSOR FOR {rows}; FETCH c")).await;
    scene.admin.run("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON").await;
    let queued = scene.send(scene.server.connect().await, "SELECT sum(v) FROM t", "one").await;
    assert_eq!(holder.value("SELECT sum(v) FROM t OPTION (LABEL = 'one')").await, "1");
    holder.run("COMMIT").await;
    assert_eq!(queued.await.unwrap(), "ok");
}

#[tokio::test]
async fn databases_share_the_server() {
    let scene = Scene::new().await;
    scene.admin.run("CREATE DATABASE second").await;
    let second = scene.server.try_connect(scene.server.login().dbname("second")).await.unwrap();
    create_group(&second, "reserved", [90.0, 100.0, 10.0]).await;
    for label in ["a", "b", "c"] {
        scene.hold(label).await;
    }
    scene.expect("a Running, b Running, c Suspended").await;

    scene.admin.run("ALTER DATABASE second PAUSE").await;
    scene.expect("a Running, b Running, c Running").await;
    assert!(second.ask("SELECT 1").await.is_err());
    let refusal = scene.server.try_connect(scene.server.login().dbname("second")).await.err();
    assert_eq!(refusal.unwrap().code().unwrap().code(), "57P03");
}

#[tokio::test]
async fn settings_and_a_pause_survive_a_crash() {
    let Scene { mut server, admin } = Scene::new().await;
    create_group(&admin, "kept", [10.0, 40.0, 10.0]).await;
    admin.run("ALTER DATABASE CURRENT PAUSE").await;
    assert_eq!(admin.error_code("SELECT 1").await, "57P03");
    server.kill();
    server.restart();
    assert!(server.try_connect(&server.login()).await.is_err());
    let master = server.try_connect(server.login().dbname("master")).await.unwrap();
    master.run("ALTER DATABASE warehouse RESUME").await;
    let admin = server.connect().await;
    admin.run("SELECT v FROM t OPTION (LABEL = 'kept')").await;
    let group = "SELECT group_name FROM sys.dm_pdw_exec_requests WHERE label = 'kept'";
    assert_eq!(admin.value(group).await, "kept");
}

#[tokio::test]
async fn those_who_wait_for_a_lock_leave_room_for_its_holder_and_go_by_importance() {
    let scene = Scene::new().await;
    create_group(&scene.admin, "one", [0.0, 10.0, 10.0]).await;
    create_classifier(&scene.admin, "urgent", "one", "HIGH").await;
    let holder = scene.server.connect().await;
    holder.run("BEGIN; UPDATE t SET v = 2").await;
    let doubles = scene.send(scene.server.connect().await, "UPDATE t SET v = v * 2", "one").await;
    let adds = scene.send(scene.server.connect().await, "UPDATE t SET v = v + 1", "urgent").await;
    scene.expect("one Suspended, urgent Suspended").await;
    let locks =
        "SELECT string_agg(state, ' ' ORDER BY state), count(*) = (SELECT count(*) FROM pg_locks)
        FROM sys.dm_pdw_waits WHERE object_name = 'public.t'";
    assert_eq!(scene.admin.value(locks).await, "Granted Queued Queued t");

    holder.run("SELECT v FROM t OPTION (LABEL = 'one'); COMMIT").await;
    assert_eq!([doubles.await.unwrap(), adds.await.unwrap()], ["ok", "ok"]);
    assert_eq!(scene.admin.value("SELECT v FROM t").await, "6");
}

#[tokio::test]
async fn a_session_does_not_wait_for_its_own_cursors() {
    let scene = Scene::new().await;
    create_classifier(&scene.admin, "large", "xlargerc", "NORMAL").await;
    let rows = "SELECT g FROM t, generate_series(1, 1000000) g OPTION (LABEL = 'large')";
    let cursors = format!("BEGIN; DECLARE a CURSOR FOR {rows}; DECLARE b CURSOR FOR {rows}");
    scene.admin.run(&cursors).await;
    scene.admin.run("FETCH a; FETCH b; SELECT v FROM t OPTION (LABEL = 'large')").await;
    let running = "SELECT name, running_request_count
        FROM sys.dm_workload_management_workload_groups_stats WHERE running_request_count > 0";
    assert_eq!(scene.admin.value(running).await, "xlargerc 1");
    scene.admin.run("COMMIT").await;
    assert_eq!(scene.admin.value(running).await, "");
}

#[tokio::test]
async fn kill_ends_a_session() {
    let scene = Scene::new().await;
    let victim = scene.server.connect().await;
    let id = victim.value("SELECT SESSION_ID()").await;
    let sleeping = scene.send(victim, "SELECT pg_sleep(600) FROM t", "a").await;
    scene.admin.run(&format!("KILL '{id}'")).await;
    assert_ne!(sleeping.await.unwrap(), "ok");
    let status = format!("SELECT status FROM sys.dm_pdw_exec_sessions WHERE session_id = '{id}'");
    eventually("Terminated", async || scene.admin.value(&status).await).await;
}

const DECLARED: &str = r#"
[[workload.groups]]
database = "warehouse"
name = "dashboards"
min_percentage_resource = 25
cap_percentage_resource = 50
request_min_resource_grant_percent = 6.25

[[workload.classifiers]]
database = "warehouse"
name = "grafana"
workload_group = "dashboards"
membername = "grafana"
importance = "high"
"#;

#[tokio::test]
async fn the_config_file_declares_groups_that_statements_cannot_change() {
    let server = Server::with_config(DECLARED);
    let admin = server.connect().await;
    admin
        .run("CREATE TABLE t (v int); CREATE USER grafana WITHOUT LOGIN; GRANT SELECT ON t TO grafana;
            EXECUTE AS USER = 'grafana'; SELECT v FROM t OPTION (LABEL = 'x'); REVERT")
        .await;
    let class = "SELECT group_name, importance, resource_allocation_percentage
        FROM sys.dm_pdw_exec_requests WHERE label = 'x'";
    assert_eq!(admin.value(class).await, "dashboards high 6.25");
    assert_eq!(admin.error_code("DROP WORKLOAD CLASSIFIER grafana").await, "22023");

    let broken = Server::unstarted(&DECLARED.replace("6.25", "7"));
    let output = broken.command().output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains("must divide"), "{message}");
}
