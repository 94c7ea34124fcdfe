//! OpenTelemetry traces. A span says who asked for what and how it went, and holds no arguments or results.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use towline_wire::{Message, json};

use crate::Error;

/// What W3C Trace Context calls its two values, as headers and in `_meta`.
const FIELDS: [&str; 2] = ["traceparent", "tracestate"];
/// How long shutdown waits for the last spans to be sent.
const FLUSH: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    /// Without it, the environment's.
    pub(crate) endpoint: Option<String>,
    pub(crate) headers: HashMap<String, String>,
    /// Of the traces that begin here.
    pub(crate) sample: Option<f64>,
    /// Outranks any name in `OTEL_RESOURCE_ATTRIBUTES`.
    pub(crate) service: Option<String>,
}

/// The caller's place in its trace.
#[derive(Clone)]
pub struct Parent(HashMap<String, String>);

impl Parent {
    pub fn read<T: Into<String>>(field: impl Fn(&str) -> Option<T>) -> Self {
        Self(FIELDS.into_iter().filter_map(|name| Some((name.into(), field(name)?.into()))).collect())
    }
}

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

/// It ends when it is dropped.
pub struct Span(Context);

impl Traces {
    /// Spans are sent in batches from a thread of their own, and dropped when the collector can't keep up.
    pub(crate) fn start(settings: &Settings) -> Result<Self, Error> {
        let exporter = SpanExporter::builder().with_http().with_headers(settings.headers.clone());
        let exporter = settings.endpoint.iter().fold(exporter, WithExportConfig::with_endpoint).build();
        let exporter = exporter.map_err(|error| Error::Invalid(format!("traces can't be sent: {error}")))?;
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource(settings));
        let sampler = settings.sample.map(|share| Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(share))));
        let provider = sampler.into_iter().fold(provider, |provider, sampler| provider.with_sampler(sampler)).build();
        Ok(Self { tracer: provider.tracer("towline"), provider })
    }

    pub fn span(&self, name: String, parent: Option<&Parent>) -> Span {
        let parent = parent.map_or_else(Context::new, |parent| TraceContextPropagator::new().extract(&parent.0));
        Span(parent.with_span(
            self.tracer.span_builder(name).with_kind(SpanKind::Server).start_with_context(&self.tracer, &parent),
        ))
    }

    /// The span of an MCP request, and the request with that span as its parent. `_meta` outranks the headers.
    pub(crate) fn request(&self, request: Message, headers: Option<&Parent>) -> (Span, Message) {
        let (method, meta) = (request.method(), request.meta());
        let own = meta.has(FIELDS[0]).then(|| Parent::read(|name| meta.string(name)));
        let tool = request.subject().filter(|_| method == "tools/call").map(|tool| format!("{tool:.128}"));
        let name = tool.iter().fold(format!("{method:.64}"), |method, tool| format!("{method} {tool}"));
        let span = self.span(name, own.as_ref().or(headers));
        span.set("mcp.method.name", format!("{method:.64}"));
        tool.into_iter().for_each(|tool| span.set("gen_ai.tool.name", tool));

        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.0, &mut fields);
        let [parent, state] =
            FIELDS.map(|name| fields.get(name).filter(|value| !value.is_empty()).map(|value| json::quote(value)));
        let meta = meta.edit().put(FIELDS[0], parent).put(FIELDS[1], state).finish();
        let traced = Message::parse(request.rewrite(None, Some(&request.params().edit().set("_meta", meta).finish())));
        (span, traced.unwrap_or(request))
    }

    pub(crate) async fn stop(&self) {
        let provider = self.provider.clone();
        if let Ok(Err(error)) = crate::blocking(move || provider.shutdown_with_timeout(FLUSH)).await {
            tracing::warn!(%error, "the last spans were not sent");
        }
    }
}

/// Says whose spans these are. Each step overrides those before it.
fn resource(settings: &Settings) -> Resource {
    let mut resource = Resource::builder_empty()
        .with_service_name("towline")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()));
    if let Some(name) = &settings.service {
        resource = resource.with_service_name(name.clone());
    }
    resource.build()
}

impl Span {
    pub fn set(&self, name: &'static str, value: impl Into<opentelemetry::Value>) {
        self.0.span().set_attribute(KeyValue::new(name, value));
    }

    pub fn fail(&self, kind: String) {
        self.set("error.type", kind);
        self.0.span().set_status(Status::error(""));
    }
}
