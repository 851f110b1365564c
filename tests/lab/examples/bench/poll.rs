//! Times what can only be asked after. The lab's `eventually` pauses too long between its checks for that.

use std::time::Duration;

use anyhow::{Result, bail};
use drover_lab::CheckResult;
use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_millis(25);

/// When a check first passed.
pub async fn time_of<O: CheckResult>(
    what: &str,
    limit: Duration,
    mut check: impl AsyncFnMut() -> O,
) -> Result<Instant> {
    let deadline = Instant::now() + limit;
    loop {
        match check().await.into_result() {
            Ok(_) => return Ok(Instant::now()),
            Err(seen) if Instant::now() > deadline => {
                bail!("waited {limit:?} in vain for \"{what}\"; last saw: {seen}")
            }
            Err(_) => sleep(PAUSE).await,
        }
    }
}
