//! Reads the parameters of a group or a classifier, from a statement or from the config file.

use jiff::civil::Time;
use threescore_storage::{Importance, WorkloadClassifier, WorkloadGroup};
use threescore_syntax::principal_name;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::WHOLE;
use super::classify::IMPORTANCES;

const MIN: &str = "MIN_PERCENTAGE_RESOURCE";
const CAP: &str = "CAP_PERCENTAGE_RESOURCE";
const REQUEST_MIN: &str = "REQUEST_MIN_RESOURCE_GRANT_PERCENT";
const REQUEST_MAX: &str = "REQUEST_MAX_RESOURCE_GRANT_PERCENT";
const GROUP: &str = "WORKLOAD_GROUP";
const MEMBER: &str = "MEMBERNAME";

const PERCENT: u32 = WHOLE / 100;
const GRANT_MIN: u32 = 75;
const GRANT_STEP: u32 = 25;

type Parameters = [(String, String)];

pub fn new_group(name: &str, parameters: &Parameters) -> Result<WorkloadGroup> {
    require(parameters, &[MIN, CAP, REQUEST_MIN])?;
    altered_group(WorkloadGroup { name: name.to_owned(), ..Default::default() }, parameters)
}

pub fn altered_group(mut group: WorkloadGroup, parameters: &Parameters) -> Result<WorkloadGroup> {
    for (name, value) in parameters {
        let grant = || share(name, value, GRANT_MIN, GRANT_STEP);
        match name.as_str() {
            MIN => group.min = share(name, value, 0, PERCENT)?,
            CAP => group.cap = share(name, value, PERCENT, PERCENT)?,
            REQUEST_MIN => group.request_min = grant()?,
            REQUEST_MAX => group.request_max = Some(grant()?),
            "IMPORTANCE" => group.importance = importance(value)?,
            "QUERY_EXECUTION_TIMEOUT_SEC" => {
                let seconds = value.parse::<i32>().ok().and_then(|it| it.try_into().ok());
                group.timeout_seconds =
                    seconds.ok_or_else(|| invalid(name, value, "a whole number of seconds"))?;
            }
            _ => return Err(unknown(name)),
        }
    }
    let WorkloadGroup { min, cap, request_min, .. } = group;
    let request_max = group.request_max.unwrap_or(request_min);
    for (lesser, greater, is_in_order) in [
        (MIN, CAP, min <= cap),
        (REQUEST_MIN, CAP, request_min <= cap),
        (REQUEST_MIN, REQUEST_MAX, request_min <= request_max),
        (REQUEST_MAX, CAP, request_max <= cap),
    ] {
        if !is_in_order {
            bail!(InvalidParameterValue, "{lesser} must not be greater than {greater}");
        }
    }
    if min % request_min != 0 {
        bail!(InvalidParameterValue, "{REQUEST_MIN} must divide {MIN} evenly");
    }
    Ok(group)
}

pub fn new_classifier(name: &str, parameters: &Parameters) -> Result<WorkloadClassifier> {
    require(parameters, &[GROUP, MEMBER])?;
    let mut classifier = WorkloadClassifier { name: name.to_owned(), ..Default::default() };
    let (mut start, mut end) = (None, None);
    for (name, value) in parameters {
        match name.as_str() {
            GROUP => classifier.group = principal_name(value),
            MEMBER => classifier.member_name = principal_name(value),
            "WLM_LABEL" => classifier.label = Some(value.clone()),
            "WLM_CONTEXT" => classifier.context = Some(value.clone()),
            "START_TIME" => start = Some(minute_of_day(name, value)?),
            "END_TIME" => end = Some(minute_of_day(name, value)?),
            "IMPORTANCE" => classifier.importance = Some(importance(value)?),
            _ => return Err(unknown(name)),
        }
    }
    if start.is_some() != end.is_some() {
        bail!(InvalidParameterValue, "give both START_TIME and END_TIME, or neither");
    }
    Ok(WorkloadClassifier { window: start.zip(end), ..classifier })
}

fn require(parameters: &Parameters, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| parameters.iter().all(|(given, _)| given != *name)) {
        Some(name) => bail!(InvalidParameterValue, "{name} is required"),
        None => Ok(()),
    }
}

fn share(name: &str, value: &str, least: u32, step: u32) -> Result<u32> {
    let share = value.parse::<f64>().map(|percent| percent * f64::from(PERCENT)).ok();
    let is_allowed = |share: &f64| {
        (least.into()..=WHOLE.into()).contains(share) && share % f64::from(step) == 0.0
    };
    share.filter(is_allowed).map(|share| share as u32).ok_or_else(|| {
        let [least, step] = [least, step].map(super::percent);
        invalid(name, value, &format!("from {least} to 100, in steps of {step}"))
    })
}

fn importance(value: &str) -> Result<Importance> {
    let known = IMPORTANCES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(value));
    let expected = "LOW, BELOW_NORMAL, NORMAL, ABOVE_NORMAL or HIGH";
    known.map(|(it, _)| it).ok_or_else(|| invalid("IMPORTANCE", value, expected))
}

fn minute_of_day(name: &str, value: &str) -> Result<u16> {
    let time = Time::strptime("%H:%M", value).map_err(|_| invalid(name, value, "HH:MM, in UTC"))?;
    Ok(time.hour() as u16 * 60 + time.minute() as u16)
}

fn invalid(name: &str, value: &str, expected: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "{name} must be {expected}, not \"{value}\"")
}

fn unknown(name: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "unrecognized parameter \"{name}\"")
}
