//! Waiting for what the server does in the background.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Waits for background work to bring about what `observe` should see.
pub async fn eventually(expected: &str, observe: impl AsyncFn() -> String) {
    let deadline = Instant::now() + PATIENCE;
    while observe().await != expected && Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    assert_eq!(observe().await, expected);
}
