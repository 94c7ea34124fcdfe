//! The table `[traces]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::expand::Lookup;
use super::values::{EnvValue, HeaderName, HttpUrl};
use crate::traces::Settings;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Traces {
    endpoint: Option<HttpUrl>,
    headers: BTreeMap<HeaderName, EnvValue>,
    sample: Option<Share>,
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&share).then_some(Self(share)).ok_or("expected a share from 0 to 1")
    }
}

impl Traces {
    /// `None` when neither the table nor OpenTelemetry's own variables name a collector, or when those switch traces off.
    pub(super) fn into_settings(self, variable: Lookup) -> Option<Settings> {
        if is_switched_off(variable) {
            return None;
        }
        let is_set = |name| variable(name).is_some_and(|value| !value.is_empty());
        let is_named = is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
        let whole =
            |url: HttpUrl| format!("{}/v1/traces", url.0.as_str().trim_end_matches('/').trim_end_matches("/v1/traces"));
        (self.endpoint.is_some() || is_named).then(|| Settings {
            endpoint: self.endpoint.map(whole),
            headers: self.headers.into_iter().map(|(name, value)| (name.0, value.0)).collect(),
            sample: self.sample.map(|share| share.0),
            service: variable("OTEL_SERVICE_NAME").filter(|name| !name.is_empty()),
        })
    }
}

/// OTLP is the only exporter here, so a list of exporters without it asks for none of Towline's.
fn is_switched_off(variable: Lookup) -> bool {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
    let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or_default();
    let has_otlp = exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
    is_disabled || !(exporters.trim().is_empty() || has_otlp)
}
