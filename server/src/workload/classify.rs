//! Chooses a request's group and importance.

use std::sync::Arc;

use threescore_storage::{Importance, WorkloadClassifier};
use threescore_types::datetime;

use super::policy::{Classifier, Group, Policy, Source};
use crate::security::Rights;

const USER_WEIGHT: u32 = 64;
const ROLE_WEIGHT: u32 = 32;
const LABEL_WEIGHT: u32 = 16;
const CONTEXT_WEIGHT: u32 = 8;
const TIME_WEIGHT: u32 = 4;

const MICROS_PER_MINUTE: i64 = 60_000_000;
const MINUTES_PER_DAY: i64 = 24 * 60;

pub const IMPORTANCES: [(Importance, &str); 5] = [
    (Importance::Low, "low"),
    (Importance::BelowNormal, "below_normal"),
    (Importance::Normal, "normal"),
    (Importance::AboveNormal, "above_normal"),
    (Importance::High, "high"),
];

pub fn importance_name(importance: Importance) -> &'static str {
    IMPORTANCES[importance as usize].1
}

/// What a request is classified by.
pub struct Caller<'a> {
    pub rights: &'a Rights,
    pub label: Option<&'a str>,
    pub context: Option<&'a str>,
}

#[derive(Clone)]
pub struct Class {
    pub group: Arc<Group>,
    pub classifier: Option<String>,
    pub importance: Importance,
}

impl Classifier {
    pub fn importance(&self) -> Importance {
        self.declared.importance.unwrap_or(self.group.declared.importance)
    }
}

impl Policy {
    pub fn classify(&self, caller: &Caller) -> Class {
        let (built_in, others): (Vec<_>, Vec<_>) =
            self.classifiers.iter().partition(|it| it.source.is_built_in());
        let weighed = |it| Some((caller.weight_of(it)?, it));
        // Of several resource classes, dynamic beats static, and then larger beats smaller.
        let class = built_in.into_iter().filter_map(weighed).max_by_key(|(weight, it)| {
            (it.source == Source::DynamicClass, it.declared.id, *weight)
        });
        // The last of equals wins, which is the newest.
        let best = (class.into_iter().chain(others.into_iter().filter_map(weighed)))
            .max_by_key(|(weight, it)| (*weight, it.group.request_min, it.importance()));
        match best {
            Some((_, it)) => Class {
                group: Arc::clone(&it.group),
                classifier: Some(it.declared.name.clone()),
                importance: it.importance(),
            },
            None => {
                let group = Arc::clone(&self.groups[0]);
                Class { group, classifier: None, importance: Importance::Normal }
            }
        }
    }
}

impl Caller<'_> {
    /// `None` unless all the classifier's conditions hold.
    fn weight_of(&self, classifier: &Classifier) -> Option<u32> {
        let WorkloadClassifier { label, context, window, .. } = &classifier.declared;
        let equal = |wanted: &Option<String>, actual: Option<&str>, weight| match wanted {
            Some(wanted) => actual?.eq_ignore_ascii_case(wanted).then_some(weight),
            None => Some(0),
        };
        let minute = (datetime::now() / MICROS_PER_MINUTE % MINUTES_PER_DAY) as u16;
        let time = window.map_or(Some(0), |it| is_within(minute, it).then_some(TIME_WEIGHT));
        Some(
            self.membership_weight(classifier)?
                + equal(label, self.label, LABEL_WEIGHT)?
                + equal(context, self.context, CONTEXT_WEIGHT)?
                + time?,
        )
    }

    fn membership_weight(&self, classifier: &Classifier) -> Option<u32> {
        let Rights { actor, directory, .. } = self.rights;
        let WorkloadClassifier { member, member_name, .. } = &classifier.declared;
        let existing = member.filter(|id| directory.name(*id).is_some());
        let member = existing.or_else(|| directory.find(member_name))?;
        if !self.rights.is_member(member) {
            return None;
        }
        if classifier.source.is_built_in() {
            let is_direct = directory.roles_of(actor.id).any(|it| it.role == member);
            let weight = if is_direct { USER_WEIGHT } else { ROLE_WEIGHT };
            return (!actor.powers.superuser).then_some(weight);
        }
        let is_caller = member == actor.id || directory.login_of(actor.id) == Some(member);
        Some(if is_caller { USER_WEIGHT } else { ROLE_WEIGHT })
    }
}

/// Both ends count, and the window may span midnight.
fn is_within(minute: u16, (start, end): (u16, u16)) -> bool {
    if start <= end { (start..=end).contains(&minute) } else { minute >= start || minute <= end }
}

#[cfg(test)]
mod tests {
    use super::is_within;

    #[test]
    fn a_window_may_span_midnight() {
        let inside = |window| [0, 59, 60, 120, 121, 1439].map(|minute| is_within(minute, window));
        assert_eq!(inside((60, 120)), [false, false, true, true, false, false]);
        assert_eq!(inside((121, 59)), [true, true, false, false, true, true]);
    }
}
