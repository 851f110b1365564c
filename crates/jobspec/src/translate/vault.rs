//! The `vault` block, which a task takes whole from the nearest of itself, its group and its job.

use drover_api::{OnNewToken, Signal, Vault, build};

use super::reader::Reader;

#[derive(Clone)]
pub struct Login {
    pub vault: Vault,
    pub has_file: bool,
}

pub fn read(parent: &mut Reader, inherited: Option<&Login>) -> Option<Login> {
    let Some(mut block) = parent.block("vault") else { return inherited.cloned() };
    let modes =
        [("restart", OnNewToken::RestartTask), ("signal", OnNewToken::Signal), ("noop", OnNewToken::Update)];
    let on_change = block.choice("change_mode", &modes).map(|mode| mode.value).unwrap_or_default();
    let signal = block.signal("change_signal").map_or(Signal::HUP, |signal| signal.value);
    block.leave_out(
        &["policies"],
        "Nomad no longer reads it either",
        "give the policies to a `role` in Vault",
    );
    if let Some(cluster) = block.text("cluster").filter(|cluster| cluster.value != "default") {
        let advice = "run the job in a cluster whose Drover names that Vault";
        block.report.refuse_waivable(
            "cluster",
            &cluster.span,
            "Drover knows one Vault",
            advice,
            "the task logs in there",
        );
    }
    let vault = build!(Vault {
        role: block.text("role").map(|role| role.value),
        namespace: block.text("namespace").map(|namespace| namespace.value),
        env: block.flag("env").is_none_or(|env| env.value),
        on_change,
        signal: (on_change == OnNewToken::Signal).then_some(signal),
        allow_token_expiration: block.on("allow_token_expiration").is_some(),
    });
    Some(Login { vault, has_file: block.on("disable_file").is_none() })
}
