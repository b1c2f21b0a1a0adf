//! What the routers of one application share, and who gets past it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::{ORIGIN, RETRY_AFTER};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use cheliped_gateway::Gateway;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::open::OpenRequests;
use crate::visit::Visit;
use crate::{Login, Refusal};

/// Makes the routers of the protocols. They share one login, and one limit on each caller's open
/// requests. Clones are cheap.
#[derive(Clone)]
pub struct Frontends {
    gateway: Gateway,
    login: Arc<dyn Login>,
    origins: Arc<[String]>,
    open: OpenRequests,
}

impl Frontends {
    /// Serves `gateway` to those whom `login` names.
    pub fn new(gateway: &Gateway, login: impl Login) -> Self {
        let (origins, open) = Default::default();
        Self { gateway: gateway.clone(), login: Arc::new(login), origins, open }
    }

    /// Lets the pages of these origins call, such as `https://app.example.com`. `*` is any. By
    /// default only the server's own pages may.
    #[must_use]
    pub fn allow_origins(self, origins: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let plain = |origin: &str| origin.trim().trim_end_matches('/').to_lowercase();
        Self { origins: origins.into_iter().map(|it| plain(it.as_ref())).collect(), ..self }
    }

    pub(crate) fn is_listed(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| listed == "*" || origin == listed)
    }

    /// `routes` with the answers that browsers ask for before they call another origin.
    pub(crate) fn with_cors(&self, routes: Router) -> Router {
        let frontends = self.clone();
        let cors = CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| frontends.is_listed(origin)))
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(self.origins.iter().all(|origin| origin != "*"))
            .expose_headers([RETRY_AFTER, HeaderName::from_static("x-should-retry")])
            .max_age(Duration::from_mins(10));
        routes.layer(cors)
    }

    /// Names the caller of `request`, and counts the request as one of theirs.
    pub(crate) async fn admit(&self, request: &Parts) -> Result<Visit, Refusal> {
        self.check_origin(request)?;
        let caller = self.login.caller(request).await?;
        let place = self.open.take_place(caller.user.as_ref())?;
        Ok(Visit::new(self.gateway.clone(), caller, &request.headers, place))
    }

    /// A login by cookie comes along with what any other site has a browser send.
    fn check_origin(&self, request: &Parts) -> Result<(), Refusal> {
        let headers = &request.headers;
        let Some(origin) = headers.get(ORIGIN) else { return Ok(()) };
        let is_own = cheliped_app::is_same_origin(|name| {
            Some(headers.get(name)?.to_str().unwrap_or_default())
        });
        if is_own || self.is_listed(origin) { Ok(()) } else { Err(foreign_origin()) }
    }
}

pub(crate) fn foreign_origin() -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "this page's origin is not among the allowed origins")
}

impl fmt::Debug for Frontends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frontends").field("origins", &self.origins).finish_non_exhaustive()
    }
}
