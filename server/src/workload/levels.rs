//! Synapse's service objectives.

use threescore_storage::WorkloadSettings;
use threescore_types::{DISTRIBUTIONS, Result, sql_error};

#[derive(Debug, Clone, Copy)]
pub struct Level {
    pub name: &'static str,
    /// Logical compute nodes.
    pub nodes: usize,
    pub running_max: usize,
    /// The smallest share that a request gets.
    pub floor: u32,
    pub slots: u32,
    /// The most slots that a static resource class gives.
    pub static_slots_max: u32,
}

const fn level(name: &'static str, [nodes, running, floor, slots, most]: [u32; 5]) -> Level {
    let (nodes, running_max) = (nodes as usize, running as usize);
    Level { name, nodes, running_max, floor, slots, static_slots_max: most }
}

/// That of a new database.
const DEFAULT: Level = level("DW500c", [1, 20, 500, 20, 16]);

const LEVELS: [Level; 16] = [
    level("DW100c", [1, 4, 2500, 4, 4]),
    level("DW200c", [1, 8, 1250, 8, 8]),
    level("DW300c", [1, 12, 800, 12, 8]),
    level("DW400c", [1, 16, 625, 16, 16]),
    DEFAULT,
    level("DW1000c", [2, 32, 300, 40, 32]),
    level("DW1500c", [3, 32, 300, 60, 32]),
    level("DW2000c", [4, 48, 200, 80, 64]),
    level("DW2500c", [5, 48, 200, 100, 64]),
    level("DW3000c", [6, 64, 150, 120, 64]),
    level("DW5000c", [10, 64, 150, 200, 128]),
    level("DW6000c", [12, 128, 75, 240, 128]),
    level("DW7500c", [15, 128, 75, 300, 128]),
    level("DW10000c", [20, 128, 75, 400, 128]),
    level("DW15000c", [30, 128, 75, 600, 128]),
    level("DW30000c", [60, 128, 75, 1200, 128]),
];

impl Level {
    pub fn named(name: &str) -> Result<Self> {
        LEVELS.into_iter().find(|level| level.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = LEVELS.map(|level| level.name).join(", ");
            sql_error!(InvalidParameterValue, "service objective \"{name}\" does not exist")
                .hint(format!("Choose one of {names}."))
        })
    }

    pub fn of(settings: &WorkloadSettings) -> Self {
        let named = settings.service_objective.as_deref().and_then(|name| Self::named(name).ok());
        named.unwrap_or(DEFAULT)
    }

    pub fn distributions_per_node(self) -> usize {
        DISTRIBUTIONS / self.nodes
    }
}
