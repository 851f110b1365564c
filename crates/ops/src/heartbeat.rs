//! How long ago a Lease was renewed, whatever its holder's clock says.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub time: Timestamp,
    pub age_seconds: i64,
}

impl Heartbeat {
    /// `renewTime` is on the holder's clock. The API server notes on its own when each field was last
    /// written, and `now` is on that clock too.
    pub(crate) fn of(lease: &Lease, now: Timestamp) -> Option<Self> {
        let claimed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
        let writes = lease.metadata.managed_fields.iter().flatten();
        let renewals = writes.filter(|write| {
            write.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:renewTime").is_some())
        });
        let time = renewals.filter_map(|write| Some(write.time.as_ref()?.0)).max().unwrap_or(claimed);
        Some(Self { time, age_seconds: now.duration_since(time).as_secs().max(0) })
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn the_age_is_on_the_api_servers_clock_if_that_is_known() {
        let now = Timestamp::from_second(7200).unwrap();
        let mut lease: Lease = yaml(
            "spec: {renewTime: '1970-01-01T01:00:00.000000Z'}
metadata:
  managedFields:
    - {time: '1970-01-01T01:59:57Z', fieldsV1: {'f:spec': {'f:renewTime': {}}}}
    - {time: '1970-01-01T02:00:00Z', fieldsV1: {'f:metadata': {'f:labels': {}}}}",
        );
        assert_eq!(Heartbeat::of(&lease, now).unwrap().age_seconds, 3);
        lease.metadata.managed_fields = None;
        assert_eq!(Heartbeat::of(&lease, now).unwrap().age_seconds, 3600);
    }
}
