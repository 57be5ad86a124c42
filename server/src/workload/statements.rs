//! CREATE, ALTER and DROP of workload groups and classifiers. They take effect at once.

use threescore_storage::{WorkloadClassifier, WorkloadGroup, WorkloadSettings};
use threescore_syntax::WorkloadStatement;
use threescore_types::{Result, bail, datetime, sql_error};

use super::policy::{Policy, Source, absent};
use super::{declare, kill};
use crate::context::StatementContext;

pub fn execute(context: &StatementContext, statement: &WorkloadStatement) -> Result<()> {
    let (session, warehouse) = (context.session(), context.warehouse());
    let change = |edit: &dyn Fn(&mut WorkloadSettings, &Policy) -> Result<()>| {
        context.require_writable(statement.command())?;
        session.server.governor.change(warehouse, &session.database, edit)
    };
    let now = Some(datetime::now());
    match statement {
        WorkloadStatement::CreateGroup(name, parameters) => change(&|settings, _| {
            let (group, id) =
                (declare::new_group(name, parameters)?, warehouse.new_principal_id()?);
            settings.groups.push(WorkloadGroup { id, created: now, modified: now, ..group });
            Ok(())
        }),
        WorkloadStatement::AlterGroup(name, parameters) => change(&|settings, policy| {
            let group = own_group(settings, policy, name)?;
            let altered = declare::altered_group(settings.groups[group].clone(), parameters)?;
            settings.groups[group] = WorkloadGroup { modified: now, ..altered };
            Ok(())
        }),
        WorkloadStatement::DropGroup(name) => change(&|settings, policy| {
            let group = own_group(settings, policy, name)?;
            if let Some(it) = policy.classifiers.iter().find(|it| it.declared.group == *name) {
                return Err(sql_error!(
                    DependentObjectsStillExist,
                    "cannot drop workload group \"{name}\" while classifier \"{}\" names it",
                    it.declared.name
                )
                .hint("Drop the classifier first."));
            }
            settings.groups.remove(group);
            Ok(())
        }),
        WorkloadStatement::CreateClassifier(name, parameters) => {
            let classifier = declare::new_classifier(name, parameters)?;
            let member = Some(context.rights().directory.resolve(&classifier.member_name)?);
            let id = warehouse.new_principal_id()?;
            change(&|settings, _| {
                let classifier = classifier.clone();
                settings.classifiers.push(WorkloadClassifier {
                    id,
                    member,
                    created: now,
                    ..classifier
                });
                Ok(())
            })
        }
        WorkloadStatement::DropClassifier(name) => change(&|settings, policy| {
            let found = policy.classifiers.iter().find(|it| it.declared.name == *name);
            require_own("classifier", name, found.map(|it| it.source))?;
            settings.classifiers.retain(|it| it.name != *name);
            Ok(())
        }),
        WorkloadStatement::Kill(id) => kill::kill(context, id),
    }
}

/// The group's place among those that statements have made.
fn own_group(settings: &WorkloadSettings, policy: &Policy, name: &str) -> Result<usize> {
    let found = policy.groups.iter().find(|group| group.declared.name == name);
    require_own("group", name, found.map(|group| group.source))?;
    settings.groups.iter().position(|it| it.name == name).ok_or_else(|| absent("group", name))
}

fn require_own(kind: &str, name: &str, source: Option<Source>) -> Result<()> {
    let origin = match source.ok_or_else(|| absent(kind, name))? {
        Source::Statement => return Ok(()),
        Source::ConfigFile => "declared in the config file",
        Source::DynamicClass | Source::StaticClass => "built in",
    };
    bail!(InvalidParameterValue, "workload {kind} \"{name}\" is {origin}, and cannot be changed")
}
