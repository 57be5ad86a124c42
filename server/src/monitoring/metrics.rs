//! The server's state in Prometheus's text format.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::memory;
use crate::server::Server;
use crate::workload::{GroupStatus, WHOLE};

type GroupMetric = (&'static str, &'static str, fn(&GroupStatus) -> f64);

const GROUP_LABELS: [&str; 2] = ["database", "group"];
const GROUP_GAUGES: [GroupMetric; 3] = [
    ("group_running_requests", "Requests that hold a grant.", |it| it.running as f64),
    ("group_queued_requests", "Requests that wait for a grant.", |it| it.queued as f64),
    ("group_granted_ratio", "The share of the server that is granted.", |it| {
        f64::from(it.granted) / f64::from(WHOLE)
    }),
];
const GROUP_COUNTERS: [GroupMetric; 4] = [
    ("group_requests_total", "Requests started.", |it| it.ledger.requests.load(Relaxed) as f64),
    ("group_queued_requests_total", "Requests that had to wait.", |it| {
        it.ledger.queued_requests.load(Relaxed) as f64
    }),
    ("group_timeouts_total", "Requests that ran out of time.", |it| {
        it.ledger.timeouts.load(Relaxed) as f64
    }),
    ("group_cpu_seconds_total", "Time on the cores.", |it| it.ledger.share.used().as_secs_f64()),
];

struct Page(Registry);

impl Page {
    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone())).map(|()| gauge)
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<CounterVec> {
        let counter = CounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }
}

pub fn render(server: &Server) -> Result<String> {
    let page = Page(Registry::new_custom(Some("threescore".to_owned()), None)?);
    let sessions = page.gauge("sessions", "Open sessions.", &["database"])?;
    server.sessions().iter().for_each(|it| sessions.with_label_values(&[&it.database]).inc());

    let ended = page.counter("requests_total", "Statements that have ended.", &["status"])?;
    for (status, count) in server.requests.ended_counts() {
        ended.with_label_values(&[format!("{status:?}").to_lowercase()]).inc_by(count as f64);
    }

    let used = page.gauge("memory_used_bytes", "Memory and spill files in use.", &["use"])?;
    let limit = page.gauge("memory_limit_bytes", "The most that each use may take.", &["use"])?;
    for usage in memory::usage(server) {
        used.with_label_values(&[usage.name]).set(usage.used_bytes as f64);
        limit.with_label_values(&[usage.name]).set(usage.limit_bytes as f64);
    }

    let groups = server.governor.groups();
    let labels = |it: &GroupStatus| [it.policy.database.clone(), it.group.declared.name.clone()];
    for (name, help, value) in GROUP_GAUGES {
        let gauge = page.gauge(name, help, &GROUP_LABELS)?;
        groups.iter().for_each(|it| gauge.with_label_values(&labels(it)).set(value(it)));
    }
    for (name, help, value) in GROUP_COUNTERS {
        let counter = page.counter(name, help, &GROUP_LABELS)?;
        groups.iter().for_each(|it| counter.with_label_values(&labels(it)).inc_by(value(it)));
    }
    TextEncoder::new().encode_to_string(&page.0.gather())
}
