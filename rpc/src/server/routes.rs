//! Which service runs each of a server's methods.

use std::sync::Arc;

use super::request::{Answering, Request, Service};
use crate::codec::Shape;
use crate::machine::{Method, Methods};
use crate::{Bulk, Error};

/// The method that every server has.
pub(crate) const PING: &str = "verbline.ping";
pub(crate) const PING_ARGUMENTS: Shape = Shape::of_arguments(&["payload"]);

struct BuiltIn;

impl Service for BuiltIn {
    fn methods(&self) -> &'static [Method] {
        &[Method { name: PING, is_inline: true, takes_context: false }]
    }

    fn share(&self) -> Arc<dyn Service> {
        Arc::new(Self)
    }

    fn dispatch(self: Arc<Self>, _: usize, request: Request) -> Answering {
        request.answer(PING_ARGUMENTS, |(payload,): (Bulk,)| async { payload }, |_| false)
    }
}

pub(super) struct Routes {
    pub methods: Arc<Methods>,
    services: Vec<Arc<dyn Service>>,
    /// By method: its service, and its place among that service's methods.
    places: Arc<[(usize, usize)]>,
}

impl Routes {
    pub fn new(mut services: Vec<Arc<dyn Service>>) -> Result<Self, Error> {
        services.push(Arc::new(BuiltIn));
        let methods = services.iter().flat_map(|service| service.methods()).copied().collect();
        let places = services.iter().enumerate().flat_map(|(number, service)| {
            (0..service.methods().len()).map(move |place| (number, place))
        });
        Ok(Self { methods: Arc::new(Methods::new(methods)?), places: places.collect(), services })
    }

    /// A copy for one connection; see [`Service::share`].
    pub fn share(&self) -> Self {
        Self {
            methods: Arc::clone(&self.methods),
            services: self.services.iter().map(|service| service.share()).collect(),
            places: Arc::clone(&self.places),
        }
    }

    #[inline]
    pub fn dispatch(&self, method: usize, request: Request) -> Answering {
        let (service, place) = self.places[method];
        Arc::clone(&self.services[service]).dispatch(place, request)
    }
}
