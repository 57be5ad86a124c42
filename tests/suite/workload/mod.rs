//! Workload management, memory and monitoring, with several connections.

mod memory;
mod monitoring;
mod queue;
mod spilling;

use threescore_tests::Client;

/// Creates a group, and sends the administrator's statements that have its name as their label to it.
pub async fn create_group(admin: &Client, name: &str, [min, cap, request]: [f32; 3]) {
    let group = format!(
        "CREATE WORKLOAD GROUP {name} WITH (MIN_PERCENTAGE_RESOURCE = {min},
            CAP_PERCENTAGE_RESOURCE = {cap}, REQUEST_MIN_RESOURCE_GRANT_PERCENT = {request})"
    );
    admin.run(&group).await;
    create_classifier(admin, name, name, "NORMAL").await;
}

async fn create_classifier(admin: &Client, label: &str, group: &str, importance: &str) {
    let classifier = format!(
        "CREATE WORKLOAD CLASSIFIER {label} WITH (WORKLOAD_GROUP = '{group}', MEMBERNAME = 'dbo',
            WLM_LABEL = '{label}', IMPORTANCE = {importance})"
    );
    admin.run(&classifier).await;
}
