//! Templates, regular expressions and cron lines, given to the real Nomad and to Drover.
//!
//! The cases are the lines of the files in `fixtures`.

mod agents;
mod ours;

use anyhow::Result;
use drover::api::Periodic;
use drover_core::spec::cron::Timetable;
use drover_lab::Lab;
use drover_template::cron;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use self::agents::Agents;

/// Written between templates, so that one task renders them all.
const SEPARATOR: &str = "\n=====\n";

fn cases(fixture: &str) -> Vec<&str> {
    fixture.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).collect()
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn templates_patterns_and_cron_lines_mean_what_they_do_in_nomad() -> Result<()> {
    let lab = Lab::simulated(1).isolated().start().await?;
    let agents = Agents::start(&lab, &ours::world()).await?;
    let mut differences = templates(&agents).await?;
    differences.extend(failures(&agents).await?);
    differences.extend(patterns(&agents).await?);
    differences.extend(cron_lines(&agents).await?);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

async fn templates(agents: &Agents<'_>) -> Result<Vec<String>> {
    let cases = cases(include_str!("fixtures/templates.txt"));
    let all = cases.join(SEPARATOR);
    let theirs = agents.render("templates", &[&all]).await?.remove(0).map_err(anyhow::Error::msg)?;
    let ours = ours::render(&all).map_err(anyhow::Error::msg)?;
    let results = cases.iter().zip(theirs.split(SEPARATOR).zip(ours.split(SEPARATOR)));
    let different = results.filter(|(_, (theirs, ours))| theirs != ours);
    Ok(different
        .map(|(case, (theirs, ours))| format!("{case}: {theirs:?} in Nomad, {ours:?} here"))
        .collect())
}

async fn failures(agents: &Agents<'_>) -> Result<Vec<String>> {
    let cases = cases(include_str!("fixtures/failures.txt"));
    let results = cases.iter().zip(agents.render("failures", &cases).await?);
    let accepted = results.filter(|(case, theirs)| theirs.is_ok() || ours::checked(case).is_ok());
    Ok(accepted.map(|(case, theirs)| format!("{case} is not refused by both: {theirs:?} in Nomad")).collect())
}

async fn patterns(agents: &Agents<'_>) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    for case in cases(include_str!("fixtures/patterns.txt")) {
        let theirs = agents.regex_replace(ours::SUBJECT, case, ours::REPLACEMENT).await?;
        if let Err(ours) = ours::agrees_on_pattern(case, theirs.as_deref()) {
            differences.push(format!("{case}: {theirs:?} in Nomad, {ours} here"));
        }
    }
    Ok(differences)
}

async fn cron_lines(agents: &Agents<'_>) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    for case in cases(include_str!("fixtures/crons.txt")) {
        let (line, zone) = case.split_once(';').unwrap_or((case, "UTC"));
        let periodic: Periodic =
            serde_json::from_value(json!({"crons": [cron::from_nomad(line)], "timeZone": zone}))?;
        let timetable = Timetable::new(&periodic).ok();
        let next = || timetable.as_ref()?.first_after(Timestamp::now());
        // A time may pass while Nomad is asked.
        let (before, theirs, after) = (next(), agents.next_launch(line, zone).await?, next());
        if theirs != before && theirs != after {
            differences.push(format!("{case}: {theirs:?} in Nomad, {after:?} here"));
        }
    }
    Ok(differences)
}
