//! The table `[traces]`.

use std::collections::HashMap;

use serde::Deserialize;

use crate::expand::Lookup;
use crate::values::{Headers, HttpUrl, header_pairs};

#[derive(Clone, PartialEq)]
pub struct TraceSettings {
    /// The collector's URL. Without it, the exporter takes the one in the environment.
    pub endpoint: Option<String>,
    pub headers: HashMap<String, String>,
    /// The share to keep of the traces that begin here.
    pub sample: Option<f64>,
    /// The service's name, which outranks any name in `OTEL_RESOURCE_ATTRIBUTES`.
    pub service: Option<String>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Traces {
    /// The collector's URL, such as `"http://localhost:4318"`. Traces are sent as OTLP over HTTP, with protobuf. With
    /// no endpoint here or in the environment, none are sent.
    ///
    /// Default: the variable `OTEL_EXPORTER_OTLP_ENDPOINT`
    endpoint: Option<HttpUrl>,
    /// HTTP headers to send to the collector, such as `{ x-api-key = "${COLLECTOR_KEY}" }`.
    headers: Headers,
    /// The share to keep of the traces that begin at Towline, from 0 to 1.
    ///
    /// Default: all
    #[cfg_attr(test, schemars(with = "Option<f64>", range(min = 0, max = 1)))]
    sample: Option<Share>,
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if !(0.0..=1.0).contains(&share) {
            return Err("expected a share from 0 to 1");
        }
        Ok(Self(share))
    }
}

impl Traces {
    /// Returns `None` when no collector is named, or when OpenTelemetry's own variables switch traces off.
    pub(crate) fn into_settings(self, variable: Lookup) -> Option<TraceSettings> {
        if is_switched_off(variable) {
            return None;
        }
        let is_in_environment = non_empty("OTEL_EXPORTER_OTLP_ENDPOINT", variable).is_some()
            || non_empty("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", variable).is_some();
        if self.endpoint.is_none() && !is_in_environment {
            return None;
        }
        Some(TraceSettings {
            endpoint: self.endpoint.map(traces_url),
            headers: header_pairs(self.headers).collect(),
            sample: self.sample.map(|share| share.0),
            service: non_empty("OTEL_SERVICE_NAME", variable),
        })
    }
}

fn non_empty(name: &str, variable: Lookup) -> Option<String> {
    variable(name).filter(|value| !value.is_empty())
}

/// Adds OTLP's path to a collector's URL, unless it is there already.
fn traces_url(collector: HttpUrl) -> String {
    let root = collector.0.as_str().trim_end_matches('/').trim_end_matches("/v1/traces");
    format!("{root}/v1/traces")
}

/// OTLP is the only exporter here, so a list of exporters without it asks for none of Towline's.
fn is_switched_off(variable: Lookup) -> bool {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
    let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or_default();
    let has_otlp = exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
    let has_only_others = !exporters.trim().is_empty() && !has_otlp;
    is_disabled || has_only_others
}
