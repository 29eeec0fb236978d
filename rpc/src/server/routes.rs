//! Which service runs each of a server's methods.

use std::sync::Arc;

use super::incoming::{Incoming, intercepted};
use super::request::{Answering, Request, Service};
use crate::codec::COMPACT;
use crate::intercept::InterceptorChain;
use crate::machine::{Method, Methods};
use crate::signature::PING;
use crate::{Bulk, Error};

struct BuiltIn;

impl Service for BuiltIn {
    fn methods(&self) -> &'static [Method] {
        &[Method { name: PING.name, is_inline: true, takes_context: false }]
    }

    fn share(&self) -> Arc<dyn Service> {
        Arc::new(Self)
    }

    fn dispatch(self: Arc<Self>, _: usize, request: Request) -> Answering {
        let echo = |(payload,): (Bulk,)| async { payload };
        request.answer::<_, _, COMPACT>(PING.arguments, echo, |_| false)
    }
}

#[derive(Clone, Copy)]
struct MethodSlot {
    service: usize,
    /// Among that service's methods.
    index: usize,
}

pub(super) struct Routes {
    pub methods: Arc<Methods>,
    services: Vec<Arc<dyn Service>>,
    /// By the method's index in `methods`.
    slots: Arc<[MethodSlot]>,
    interceptors: Option<InterceptorChain<Incoming>>,
}

impl Routes {
    pub fn new(
        mut services: Vec<Arc<dyn Service>>,
        interceptors: Option<InterceptorChain<Incoming>>,
    ) -> Result<Self, Error> {
        services.push(Arc::new(BuiltIn));
        let methods = services.iter().flat_map(|service| service.methods()).map(|&method| Method {
            // An interceptor sees the call through its context.
            takes_context: method.takes_context || interceptors.is_some(),
            ..method
        });
        let methods = Arc::new(Methods::new(methods.collect())?);
        let slots = services.iter().enumerate().flat_map(|(number, service)| {
            (0..service.methods().len()).map(move |index| MethodSlot { service: number, index })
        });
        Ok(Self { methods, slots: slots.collect(), services, interceptors })
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.services.iter().flat_map(|service| service.methods()).map(|method| method.name)
    }

    /// A copy for one connection; see [`Service::share`].
    pub fn share(&self) -> Self {
        Self {
            methods: Arc::clone(&self.methods),
            services: self.services.iter().map(|service| service.share()).collect(),
            slots: Arc::clone(&self.slots),
            interceptors: self.interceptors.as_ref().map(InterceptorChain::share),
        }
    }

    #[inline]
    pub fn dispatch(&self, method: usize, request: Request) -> Answering {
        let MethodSlot { service, index } = self.slots[method];
        let service = Arc::clone(&self.services[service]);
        let dispatch = move |request| service.dispatch(index, request);
        match &self.interceptors {
            None => dispatch(request),
            Some(chain) => {
                intercepted(chain.clone(), self.methods.get(method).name, request, dispatch)
            }
        }
    }
}
