//! Settings, and the time zones that one of them may name.

use threescore_types::datetime::{self, Zone};
use threescore_types::{Interval, Value};

use crate::settings::{Definition, Kind};
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add(pg_settings());
    views.add(
        view! { pg_catalog.pg_timezone_names = 12126, |_| for (name, zone, now) in zones() => {
            name: text = name,
            abbrev: text = zone.abbreviation_at(now),
            utc_offset: interval = Value::Interval(Interval {
                micros: i64::from(zone.offset_at(now)) * 1_000_000,
                ..Interval::default()
            }),
            is_dst: bool = zone.is_daylight_at(now),
        }},
    );
}

fn zones() -> impl Iterator<Item = (String, Zone, i64)> {
    let now = datetime::now();
    (Zone::available().into_iter())
        .filter_map(move |name| Zone::named(&name).ok().map(|zone| (name, zone, now)))
}

struct Setting {
    definition: &'static Definition,
    kind: Kind,
    value: String,
    /// What RESET gives.
    initial: String,
}

fn pg_settings() -> SystemView {
    view! { pg_catalog.pg_settings = 12104, |scope| for setting in settings(scope) => {
        name: text = setting.definition.name,
        setting: text = setting.in_units(&setting.value),
        unit: text = setting.kind.unit(),
        category: text,
        short_desc: text = setting.definition.description,
        extra_desc: text,
        context: text = if matches!(setting.kind, Kind::Fixed) { "internal" } else { "user" },
        vartype: text = setting.kind.type_name(),
        source: text = setting.source(),
        min_val: text = setting.range().map(|(least, _)| least.to_string()),
        max_val: text = setting.range().map(|(_, most)| most.to_string()),
        enumvals: _text = if let Kind::Choice(choices) = setting.kind { Some(choices) } else { None },
        boot_val: text = setting.boot_value(),
        reset_val: text = setting.in_units(&setting.initial),
        sourcefile: text,
        sourceline: int4,
        pending_restart: bool = false,
    }}
}

fn settings(scope: &Scope) -> Vec<Setting> {
    let settings = scope.session.settings.lock();
    let initial = settings.initial();
    let listed = settings.list().into_iter().map(|(definition, value)| Setting {
        definition,
        kind: if let Kind::OnlyDefault(kind) = definition.kind { *kind } else { definition.kind },
        value,
        initial: initial.get(definition.name).to_owned(),
    });
    listed.collect()
}

impl Setting {
    fn in_units(&self, shown: &str) -> String {
        self.kind.count(shown).map_or_else(|| shown.to_owned(), |count| count.to_string())
    }

    fn boot_value(&self) -> &str {
        if matches!(self.kind, Kind::Fixed) { &self.value } else { self.definition.default }
    }

    fn source(&self) -> &'static str {
        if self.value != self.initial {
            "session"
        } else if self.value != self.boot_value() {
            "client"
        } else {
            "default"
        }
    }

    fn range(&self) -> Option<(i32, i32)> {
        match self.kind {
            Kind::Integer(least, most) => Some((least, most)),
            Kind::Milliseconds | Kind::Memory => Some((0, i32::MAX)),
            _ => None,
        }
    }
}
