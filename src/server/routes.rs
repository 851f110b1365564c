//! Which handler answers which request.

use std::sync::Arc;

use axum::{
    Router,
    middleware::map_response,
    response::Response,
    routing::{MethodRouter, any, get},
};

use super::{
    endpoints::{self, Api},
    reply::ApiError,
    stream,
};

pub fn router(api: Arc<Api>) -> Router {
    let counted = |endpoint: &'static str, route: MethodRouter<Arc<Api>>| {
        let requests = api.metrics.requests.clone();
        route.layer(map_response(move |response: Response| {
            requests.with_label_values(&[endpoint, response.status().as_str()]).inc();
            std::future::ready(response)
        }))
    };
    // Left to itself, axum would answer HEAD as it does GET.
    let wrong_method = async || ApiError::Method;
    let read_only = |endpoint, route: MethodRouter<Arc<Api>>| {
        counted(endpoint, route.head(wrong_method).fallback(wrong_method))
    };
    let not_found = async || ApiError::NotFound("Drover serves only Nomad's services, jobs and event stream");
    Router::new()
        .route("/v1/services", read_only("services", get(endpoints::services)))
        .route("/v1/service/{name}", read_only("service", get(endpoints::service)))
        .route("/v1/jobs", read_only("jobs", get(endpoints::jobs)))
        .route("/v1/job/{name}", read_only("job", get(endpoints::job)))
        .route("/v1/event/stream", read_only("events", get(stream::open)))
        .fallback(counted("other", any(not_found)))
        .with_state(api)
}

#[cfg(test)]
mod tests {
    use axum::{
        body::{Body, to_bytes},
        http::{Request, header::ALLOW},
    };
    use drover_ops::cluster::connection::Connection;
    use drover_testkit::secs;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;
    use prometheus::Registry;
    use tokio::sync::watch;

    use super::*;
    use crate::{
        catalog::fixtures::{catalog, listed, registration},
        clock::Clock,
        server::{Lifetimes, Metrics, access::Authorizer, reply::ReplyBudget},
    };

    /// The namespace `default` needs no token, and no request here has one, so no review is ever sent.
    fn api() -> Arc<Api> {
        let spelt = drover_template::spelling::exact("my web");
        let catalog = catalog(&[listed(9, [registration("default/w1", &spelt, 3)])]);
        let metrics = Metrics::new(&Registry::new()).unwrap();
        let clock = Clock::start();
        let reviews = Connection::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let lifetimes = Lifetimes { ttl: secs(1), grace: secs(1) };
        let authorizer =
            Authorizer::new(vec!["default".to_owned()], lifetimes, reviews, clock, metrics.clone());
        Arc::new(Api {
            catalog: watch::channel(catalog).1,
            authorizer,
            clock,
            reply_budget: ReplyBudget::default(),
            metrics,
        })
    }

    async fn call(api: &Arc<Api>, method: &str, uri: &str) -> Response {
        let request = Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();
        TowerToHyperService::new(router(api.clone())).call(request).await.unwrap()
    }

    #[tokio::test]
    async fn each_answer_is_counted_under_its_endpoint_and_code() {
        for (method, uri, endpoint, code) in [
            ("GET", "/v1/services", "services", "200"),
            ("GET", "/v1/services?namespace=other", "services", "403"),
            ("GET", "/v1/services?namespace=other&choose=1|a", "services", "400"),
            ("HEAD", "/v1/services", "services", "405"),
            ("DELETE", "/v1/service/web?index=x", "service", "405"),
            ("GET", "/v1/service/web?index=x", "service", "400"),
            ("GET", "/v1/jobs", "jobs", "503"),
            ("GET", "/v1/job/web?namespace=*", "job", "400"),
            ("GET", "/v1/event/stream", "events", "200"),
            ("GET", "/v1/event/stream?filter=a", "events", "400"),
            ("GET", "/v1/service/", "other", "404"),
            ("GET", "/v1/services/", "other", "404"),
            ("PUT", "/v1/job/web/plan", "other", "404"),
        ] {
            let api = api();
            let response = call(&api, method, uri).await;
            assert_eq!(response.status().as_str(), code, "{method} {uri}");
            let allowed = response.headers().get(ALLOW).map(|value| value.to_str().unwrap());
            assert_eq!(allowed, (code == "405").then_some("GET"), "{method} {uri}");
            assert_eq!(api.metrics.requests.with_label_values(&[endpoint, code]).get(), 1, "{method} {uri}");
        }
    }

    #[tokio::test]
    async fn a_name_in_a_path_is_decoded() {
        let response = call(&api(), "GET", "/v1/service/my%20web").await;
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&body).unwrap()[0]["ID"], "default.w1");
    }
}
