//! A job's versions, each with what it changed and how its rollout ended.

use drover_ops::{fleet::Scope, job};
use maud::{Markup, html};

use super::{Target, actions::Action};
use crate::server::ui::{
    parts::{ago, differences, note},
    states::deployment_badge,
    visit::Visit,
};

pub async fn show(visit: &Visit, target: &Target) -> Markup {
    let (session, name) = (visit.session(), target.name());
    let index = target.fleet.borrow().index(&Scope::Job(target.record.key.clone()));
    let asked =
        visit.memory.versions.get(index, async move { Ok(job::history(&session, &name, None).await?) }).await;
    asked.show(|versions| html! {
        @for version in versions {
            section.card id={ "version:" (version.version) } {
                div.row {
                    h2 { "Version " (version.version) }
                    @if let Some(state) = version.deployment { (deployment_badge(state)) }
                    @if version.running { span.tag { "running" } }
                    @if version.stable { span.tag { "stable" } }
                    span.muted { (ago(visit.now(), version.created)) }
                    @if version.superseded && version.spec.is_some() && target.record.parent().is_none() {
                        div.buttons { (target.button(Action::Revert, &format!("?version={}", version.version))) }
                    }
                }
                @if let Some(failure) = &version.failure { p.callout.bad { (failure) } }
                @match &version.changes {
                    Some(changes) if changes.is_empty() => (note(Some("It is the same as the version before."))),
                    Some(changes) => (differences(changes)),
                    None if version.spec.is_none() => (note(Some("Its spec is no longer kept."))),
                    None => (note(Some("No earlier version is kept to compare it with."))),
                }
            }
        }
    })
}
