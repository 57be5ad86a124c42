//! What all sessions share.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use threescore_config::Config;
use threescore_exec::{Cluster, Engine, SpillDirectory};
use threescore_resources::{heap, resident};
use threescore_storage::{Options, Switches, Warehouse};
use threescore_types::{Collation, CollationOrigin, Result, SqlError, datetime};
use threescore_wire::{Attempt, Backend, Bearer, Challenge, Login};

use crate::advisor::Workload;
use crate::background::Recall;
use crate::materialized::Definitions;
use crate::requests::RequestLog;
use crate::result_cache::ResultCache;
use crate::security::{self, Audit, Gate};
use crate::session::{Session, SessionState};
use crate::workload::{Governor, Operations};
use crate::{backup, cluster};

/// Shares of `memory.limit`. What is left is for the result cache and for what nobody counts.
pub const SEGMENT_CACHE_PERCENT: u64 = 40;
pub const ROW_CACHE_PERCENT: u64 = 5;
pub const QUERY_PERCENT: u64 = 45;

pub struct Server {
    pub config: Config,
    pub warehouse: Arc<Warehouse>,
    pub engine: Engine,
    /// `None` without compute nodes.
    pub cluster: Option<Arc<Cluster>>,
    pub gate: Gate,
    pub audit: Audit,
    pub governor: Governor,
    pub operations: Operations,
    pub backup_runs: backup::Runs,
    pub requests: RequestLog,
    pub result_cache: ResultCache,
    pub view_definitions: Definitions,
    /// What the advisor has seen.
    pub workload: Workload,
    pub recall: Recall,
    /// Microseconds since 1970.
    pub started: i64,
    /// Where it listens, once it does.
    pub address: OnceLock<SocketAddr>,
    sessions: Mutex<Vec<Weak<SessionState>>>,
}

pub fn open_warehouse(config: &Config) -> Result<Arc<Warehouse>> {
    let percent_bytes = config.memory.limit_bytes() / 100;
    let options = Options {
        switches: Switches {
            result_set_caching: config.result_cache.on_for_new_databases,
            ..Switches::default()
        },
        segment_cache_bytes: percent_bytes * SEGMENT_CACHE_PERCENT,
        row_cache_bytes: percent_bytes * ROW_CACHE_PERCENT,
        quiet_time: Duration::from_millis(config.upkeep.quiet_milliseconds.get().into()),
        key_file: config.key_file(),
        retention: backup::retention(&config.restore_points),
        shared: cluster::shared_storage(config)?,
    };
    Warehouse::open(&config.server.data_dir, options)
}

impl Server {
    pub fn open(config: Config) -> Result<Self> {
        threescore_functions::extend_registry(crate::system::register_functions);
        let percent_bytes = config.memory.limit_bytes() / 100;
        let warehouse = open_warehouse(&config)?;
        let (gate, audit) = (Gate::new(&config, &warehouse)?, Audit::new(&config)?);
        let spill_dir = config.server.data_dir.join("spill");
        let engine = Engine::new(SpillDirectory::new(spill_dir, config.memory.spill_limit.0))?;
        let query_bytes = (percent_bytes * QUERY_PERCENT) as usize;
        let governor = Governor::new(&config.workload, query_bytes, &warehouse)?;
        heap::set_limit(config.memory.limit_bytes() as usize);
        resident::watch(config.memory.limit_bytes() as usize)?;
        Ok(Self {
            cluster: cluster::connect(&config)?,
            requests: RequestLog::default(),
            result_cache: ResultCache::new(&config),
            view_definitions: Definitions::default(),
            workload: Workload::default(),
            recall: Recall::default(),
            config,
            warehouse,
            engine,
            gate,
            audit,
            governor,
            operations: Operations::default(),
            backup_runs: backup::Runs::default(),
            started: datetime::now(),
            address: OnceLock::new(),
            sessions: Mutex::default(),
        })
    }

    /// What a database's text has unless it is given another.
    pub fn collation_of(&self, database: &str) -> Option<Collation> {
        let name = self.warehouse.database(database)?.collation?;
        Collation::named(&name, CollationOrigin::Database).filter(|it| !it.is_exact())
    }

    /// Where clients reach it.
    pub fn own_address(&self) -> String {
        self.address.get().map_or_else(|| self.config.server.listen.clone(), ToString::to_string)
    }

    /// The sessions of every database, oldest first.
    pub fn sessions(&self) -> Vec<Arc<SessionState>> {
        self.sessions.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn register(&self, session: &Arc<SessionState>) {
        let mut sessions = self.sessions.lock();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(session));
    }
}

impl Backend for Server {
    type Session = Session;

    fn challenge(&self, attempt: &Attempt) -> Result<Challenge> {
        self.gate.challenge(&self.warehouse, attempt)
    }

    fn delay(&self, attempt: &Attempt) -> Result<Duration> {
        self.gate.delay(attempt)
    }

    fn check_token(&self, attempt: &Attempt, token: &str) -> Result<Bearer> {
        self.gate.check_token(attempt, token)
    }

    fn refused(&self, attempt: &Attempt, error: &SqlError) {
        security::note_attempt(self, attempt, Err(error));
    }

    fn connect(self: Arc<Self>, login: Login) -> Result<Session> {
        Session::start(self, login)
    }
}
