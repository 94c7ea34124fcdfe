//! The table `[cluster]`.

use std::time::Duration;

use serde::Deserialize;

use crate::values::{HttpUrl, Size, Time};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cluster {
    /// How long after its last sign of life a node counts as unreachable. It is at least `"1s"`, and must be the same
    /// on all nodes.
    #[cfg_attr(test, schemars(with = "Time"))]
    lease: Lease,
    /// How long a node may be unreachable before another node retires it.
    retire_after: Time,
    /// How long a node goes on trusting API keys while it can't reach the database. After that it refuses them all.
    outage: Time,
    /// How much of each run's log, from its start, is copied to the database.
    log_copy: Size,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            lease: Lease(Time::seconds(10)),
            retire_after: Time::hours(1),
            outage: Time::minutes(5),
            log_copy: Size::mebibytes(8),
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(try_from = "Time")]
struct Lease(Time);

impl TryFrom<Time> for Lease {
    type Error = &'static str;

    fn try_from(time: Time) -> Result<Self, Self::Error> {
        if time.0 < Duration::from_secs(1) {
            return Err("a lease lasts at least \"1s\"");
        }
        Ok(Self(time))
    }
}

impl Cluster {
    pub(crate) fn into_settings(self, advertise: Option<HttpUrl>) -> towline_cluster::Settings {
        let Lease(lease) = self.lease;
        towline_cluster::Settings {
            advertise: advertise.map(|url| url.0.origin().ascii_serialization()),
            lease: lease.0,
            retire_after: self.retire_after.0,
            outage: self.outage.0,
            log_copy: self.log_copy.0,
        }
    }
}
