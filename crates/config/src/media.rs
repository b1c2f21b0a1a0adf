//! `agents.defaults.mediaModels`: the tools that make images and speech.

use cheliped_types::ModelRef;
use cheliped_worker::{Generate, MediaKind, MediaPrices};
use serde::Deserialize;

use crate::provider_type::ConfiguredProvider;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct MediaModels {
    image: Option<MediaChoice>,
    speech: Option<MediaChoice>,
    voice: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "\"provider/model\", or an object with `primary`")]
struct MediaChoice {
    primary: ModelRef,
    cost: Option<MediaPrices>,
}

impl MediaModels {
    /// Returns a tool for each model whose provider can make media, and warns of the others.
    pub(crate) fn tools(
        self,
        providers: &[ConfiguredProvider],
        warnings: &mut Vec<String>,
    ) -> Vec<Generate> {
        let mut tools = Vec::new();
        for (key, kind, choice) in
            [("image", MediaKind::Image, self.image), ("speech", MediaKind::Speech, self.speech)]
        {
            let Some(MediaChoice { primary: model, cost }) = choice else { continue };
            let name = &model.provider;
            let reason = match providers.iter().find(|it| it.is_named(name)).map(|it| &it.media) {
                Some(Some(provider)) => {
                    let voices = self.voice.iter();
                    let provider = voices.fold(provider.clone(), |it, voice| it.voice(voice));
                    tools.push(Generate::new(kind, provider, model.model).prices(cost));
                    continue;
                }
                Some(None) => format!("the provider {name} makes no images or speech"),
                None => format!("there is no provider {name}, or it has no key"),
            };
            warnings.push(format!("agents.defaults.mediaModels.{key} is ignored: {reason}"));
        }
        tools
    }
}
