//! `[cluster]`.

use std::time::Duration;

use serde::Deserialize;

use super::file::{MINUTE, time};
use super::values::{HttpUrl, Size, Time};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cluster {
    lease: Option<Lease>,
    retire_after: Option<Time>,
    outage: Option<Time>,
    log_copy: Option<Size>,
}

#[derive(Deserialize)]
#[serde(try_from = "Time")]
struct Lease(Duration);

impl TryFrom<Time> for Lease {
    type Error = &'static str;

    fn try_from(time: Time) -> Result<Self, Self::Error> {
        (time.0 >= Duration::from_secs(1)).then_some(Self(time.0)).ok_or("a lease lasts at least \"1s\"")
    }
}

impl Cluster {
    pub(super) fn into_settings(self, advertise: Option<HttpUrl>) -> towline_cluster::Settings {
        towline_cluster::Settings {
            advertise: advertise.map(|url| url.0.origin().ascii_serialization()),
            lease: self.lease.map_or(Duration::from_secs(10), |lease| lease.0),
            retire_after: time(self.retire_after, 60 * MINUTE),
            outage: time(self.outage, 5 * MINUTE),
            log_copy: self.log_copy.map_or(8 << 20, |size| size.0),
        }
    }
}
