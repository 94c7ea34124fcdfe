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
use towline_base::Error;
use towline_config::TraceSettings;
use towline_wire::{Message, json};

// W3C Trace Context has two values, which have these names both as headers and in `_meta`.
const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
/// How long shutdown waits for the last spans to be sent.
const FLUSH: Duration = Duration::from_secs(2);

/// The caller's place in its trace.
#[derive(Clone)]
pub struct Parent(HashMap<String, String>);

impl Parent {
    pub fn read<T: Into<String>>(field: impl Fn(&str) -> Option<T>) -> Self {
        let mut fields = HashMap::new();
        for name in [TRACEPARENT, TRACESTATE] {
            if let Some(value) = field(name) {
                fields.insert(name.into(), value.into());
            }
        }
        Self(fields)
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
    pub(crate) fn start(settings: &TraceSettings) -> Result<Self, Error> {
        let mut exporter = SpanExporter::builder().with_http().with_headers(settings.headers.clone());
        if let Some(endpoint) = &settings.endpoint {
            exporter = exporter.with_endpoint(endpoint);
        }
        let exporter = exporter.build().map_err(|error| Error::Invalid(format!("traces can't be sent: {error}")))?;
        let mut provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource(settings));
        if let Some(share) = settings.sample {
            provider = provider.with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(share))));
        }
        let provider = provider.build();
        Ok(Self { tracer: provider.tracer("towline"), provider })
    }

    pub fn span(&self, name: String, parent: Option<&Parent>) -> Span {
        let context = match parent {
            Some(parent) => TraceContextPropagator::new().extract(&parent.0),
            None => Context::new(),
        };
        let span =
            self.tracer.span_builder(name).with_kind(SpanKind::Server).start_with_context(&self.tracer, &context);
        Span(context.with_span(span))
    }

    /// The span of an MCP request, and the request with that span as its parent. `_meta` outranks the headers.
    pub(crate) fn request(&self, request: Message, headers: Option<&Parent>) -> (Span, Message) {
        let method = request.method();
        let meta = request.meta();
        let own_parent = if meta.has(TRACEPARENT) { Some(Parent::read(|name| meta.string(name))) } else { None };
        let tool = if method == "tools/call" { request.subject() } else { None };
        let name = match &tool {
            Some(tool) => format!("{method:.64} {tool:.128}"),
            None => format!("{method:.64}"),
        };
        let span = self.span(name, own_parent.as_ref().or(headers));
        span.set("mcp.method.name", format!("{method:.64}"));
        if let Some(tool) = &tool {
            span.set("gen_ai.tool.name", format!("{tool:.128}"));
        }

        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.0, &mut fields);
        let quoted = |name: &str| fields.get(name).filter(|value| !value.is_empty()).map(|value| json::quote(value));
        let meta = meta.edit().put(TRACEPARENT, quoted(TRACEPARENT)).put(TRACESTATE, quoted(TRACESTATE)).finish();
        let params = request.params().edit().set("_meta", meta).finish();
        let traced = Message::parse(request.rewrite(None, Some(&params)));
        (span, traced.unwrap_or(request))
    }

    pub(crate) async fn stop(&self) {
        let provider = self.provider.clone();
        if let Ok(Err(error)) = towline_base::blocking(move || provider.shutdown_with_timeout(FLUSH)).await {
            tracing::warn!(%error, "the last spans were not sent");
        }
    }
}

/// Says whose spans these are. Each step overrides those before it.
fn resource(settings: &TraceSettings) -> Resource {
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
