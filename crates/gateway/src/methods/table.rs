//! The one table of methods, for the wire and for the handle.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_protocol::wire::Method;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::caller::Caller;

/// Answers the method whose parameters are `M`.
#[async_trait]
pub(crate) trait Handle<M: Method>: Send + Sync + 'static {
    /// Answers a call. The caller is known to have the method's own scope.
    async fn handle(&self, params: M, caller: &Caller) -> Result<M::Output, Error>;
}

/// How large a method's result may be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Size {
    Small,
    /// A result that may take megabytes while it is put together, so a server answers only a few at
    /// once.
    Page,
}

/// The methods of one configuration, by name. `G` is the handle that an application's own methods
/// get.
pub(crate) struct Methods<G: Sync>(BTreeMap<&'static str, Box<dyn Route<G>>>);

type Answer<'a, M> = BoxFuture<'a, Result<<M as Method>::Output, Error>>;
type Answerer<M, G> = dyn for<'a> Fn(M, &'a Caller, &'a G) -> Answer<'a, M> + Send + Sync;

struct Typed<M: Method, G> {
    answer: Box<Answerer<M, G>>,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    size: Size,
}

/// A method with its types erased.
#[async_trait]
pub(crate) trait Route<G: Sync>: Any + Send + Sync {
    #[cfg(feature = "server")]
    fn size(&self) -> Size;

    /// Checks the caller's scope, reads `params`, and answers in JSON.
    #[cfg(feature = "server")]
    async fn call(
        &self,
        params: &str,
        caller: &Caller,
        gateway: &G,
    ) -> Result<Box<serde_json::value::RawValue>, cheliped_protocol::wire::Error>;
}

#[async_trait]
impl<M: Method, G: Sync + 'static> Route<G> for Typed<M, G> {
    #[cfg(feature = "server")]
    fn size(&self) -> Size {
        self.size
    }

    #[cfg(feature = "server")]
    async fn call(
        &self,
        params: &str,
        caller: &Caller,
        gateway: &G,
    ) -> Result<Box<serde_json::value::RawValue>, cheliped_protocol::wire::Error> {
        let answer = async {
            let output = (self.answer)(authorized(params, caller)?, caller, gateway).await?;
            serde_json::value::to_raw_value(&output)
                .map_err(|error| Error::Unavailable(format!("the result cannot be sent: {error}")))
        };
        answer.await.map_err(crate::error::to_wire)
    }
}

/// The parameters in `json`, if `caller` has the method's scope.
#[cfg(feature = "server")]
pub(crate) fn authorized<M: Method>(json: &str, caller: &Caller) -> Result<M, Error> {
    M::SCOPE.map_or(Ok(()), |scope| caller.require(scope))?;
    read_params(json)
}

/// Parses the parameters in `json`. serde_json stops at 128 levels of nesting, so no frame can
/// exhaust the stack.
#[cfg(feature = "server")]
pub(crate) fn read_params<M: Method>(json: &str) -> Result<M, Error> {
    let invalid = |problem: &str| {
        let problem = cheliped_types::text::preview(problem, 300);
        Error::invalid(format!("invalid {} params: {problem}", M::NAME))
    };
    if !json.starts_with('{') {
        return Err(invalid("expected an object"));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| invalid(&error.to_string()))
}

impl<G: Sync> Default for Methods<G> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<G: Clone + Sync + 'static> Methods<G> {
    /// Has `handler` answer the method `M`.
    pub(crate) fn add<M: Method>(&mut self, handler: &Arc<impl Handle<M>>, size: Size) {
        let handler: Arc<dyn Handle<M>> = handler.clone();
        self.insert::<M>(
            size,
            Box::new(move |params, caller, _| {
                let handler = handler.clone();
                async move { handler.handle(params, caller).await }.boxed()
            }),
        );
    }

    /// Has an application's function answer the method `M`.
    pub(crate) fn add_fn<M: Method, F>(
        &mut self,
        answer: impl Fn(M, G) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<M::Output, Error>> + Send + 'static,
    {
        self.insert::<M>(
            Size::Small,
            Box::new(move |params, _, gateway| answer(params, gateway.clone()).boxed()),
        );
    }

    fn insert<M: Method>(&mut self, size: Size, answer: Box<Answerer<M, G>>) {
        self.0.insert(M::NAME, Box::new(Typed { answer, size }));
    }

    /// Calls the method `M` for a caller who has every scope.
    pub(crate) async fn call<M: Method>(
        &self,
        params: M,
        caller: &Caller,
        gateway: &G,
    ) -> Result<M::Output, Error> {
        let route = self.0.get(M::NAME).map(|route| route.as_ref() as &dyn Any);
        let route = route.and_then(|route| route.downcast_ref::<Typed<M, G>>());
        let route = route.ok_or_else(|| Error::invalid(format!("unknown method: {}", M::NAME)))?;
        (route.answer)(params, caller, gateway).await
    }

    #[cfg(feature = "server")]
    pub(crate) fn get(&self, name: &str) -> Option<&dyn Route<G>> {
        self.0.get(name).map(AsRef::as_ref)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }
}
