use cheliped_plugin::{ModelRequest, ToolSchema};
use cheliped_types::ToolChoice;
use reqwest::Url;
use serde::Serialize;

use super::messages::{self, Cacheable, Message, Part};
use super::thinking::Plan;
use crate::vendor::Vendor;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    plan: Plan,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stop_sequences: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    speed: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cacheable<Tool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Choice<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<Part<'a>>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a ToolSchema,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Choice<'a> {
    None,
    Any,
    Tool { name: &'a str },
}

/// Whether the model will think, which rules a forced tool out.
pub(crate) fn thinks(request: &ModelRequest, vendor: Vendor) -> bool {
    Plan::new(request, vendor).thinks()
}

/// Base URLs are written both with and without the version.
pub(crate) fn path(base_url: &Url) -> &'static [&'static str] {
    if base_url.path().trim_end_matches('/').ends_with("/v1") {
        &["messages"]
    } else {
        &["v1", "messages"]
    }
}

/// The beta features that the request's body uses.
pub(crate) fn betas(request: &ModelRequest, vendor: Vendor) -> Vec<&'static str> {
    let fast = is_fast(request, vendor).then_some("fast-mode-2026-02-01");
    Plan::new(request, vendor).beta().into_iter().chain(fast).collect()
}

/// Anthropic refuses the field for a model without a fast mode. What a proxy has is not known.
fn is_fast(request: &ModelRequest, vendor: Vendor) -> bool {
    let has_mode = request.model.fast_cost_factor.is_some() || vendor != Vendor::Anthropic;
    request.fast == Some(true) && has_mode
}

pub(crate) fn body(request: &ModelRequest, vendor: Vendor) -> serde_json::Result<Vec<u8>> {
    let plan = Plan::new(request, vendor).with_schema(request.output_schema.clone());
    let tools = request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
    });
    let sampling = &request.sampling;
    // The API rejects a sequence that is only white space. The worker cuts the text there instead.
    let stops = sampling.stop.iter().map(String::as_str).filter(|stop| !stop.trim().is_empty());
    let mut body = Body {
        model: &request.model.id,
        stream: true,
        // Both are 1 by default, and some models reject a request that has the two together.
        temperature: sampling.temperature.filter(|&value| value != 1.0),
        top_p: sampling.top_p.filter(|&value| value != 1.0),
        stop_sequences: stops.collect(),
        speed: is_fast(request, vendor).then_some("fast"),
        tools: tools.map(Cacheable::new).collect(),
        tool_choice: match &request.tool_choice {
            ToolChoice::Auto => None,
            ToolChoice::None => Some(Choice::None),
            ToolChoice::Required => Some(Choice::Any),
            ToolChoice::Tool(name) => Some(Choice::Tool { name }),
        },
        system: Part::text(&request.system).map(Cacheable::new).into_iter().collect(),
        messages: messages::translate(&request.messages, &plan)?,
        plan,
    };
    // Each part outlives changes to those after it, so each gets a cache entry of its own.
    Cacheable::cache(&mut body.tools);
    Cacheable::cache(&mut body.system);
    if let Some(last) = body.messages.last_mut() {
        Cacheable::cache(&mut last.content);
    }
    serde_json::to_vec(&body)
}
