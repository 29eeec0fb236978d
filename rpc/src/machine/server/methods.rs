//! Finds a server's method by its name.

use rustc_hash::FxHashMap;

use crate::wire::printable;
use crate::{Error, ErrorKind};

/// What a server knows of a method before it runs it.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::exhaustive_structs, reason = "only generated code makes one")]
pub struct Method {
    /// "service.method".
    pub name: &'static str,
    /// Whether the connection's task polls its handler first.
    pub is_inline: bool,
    /// Whether its handler needs a `Context`, which costs two allocations.
    pub takes_context: bool,
}

/// The methods of all of a server's services, numbered in the order given.
pub(crate) struct Methods {
    all: Vec<Method>,
    numbers: FxHashMap<&'static [u8], usize>,
}

impl Methods {
    pub fn new(all: Vec<Method>) -> Result<Self, Error> {
        let mut numbers = FxHashMap::default();
        for (number, Method { name, .. }) in all.iter().enumerate() {
            if numbers.insert(name.as_bytes(), number).is_some() {
                let text = format!("two of the server's services have the method {name}");
                return Err(Error::invalid_setting(text));
            }
        }
        Ok(Self { all, numbers })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    #[inline]
    pub fn get(&self, number: usize) -> &Method {
        &self.all[number]
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    /// The diagnosis for a name that is not here.
    #[cold]
    pub fn unknown(&self, name: &[u8]) -> Error {
        let name = printable(name, false);
        let service = service_of(&name);
        let (missing, advice) = if self.all.iter().any(|known| service_of(known.name) == service) {
            (format!("method {name}"), "upgrade the server, which may be older than the client")
        } else {
            let advice = "check the address, which may be that of another kind of server";
            (format!("service {service}"), advice)
        };
        Error::new(ErrorKind::UnknownMethod, format_args!("the server has no {missing}"))
            .advice(advice)
    }
}

fn service_of(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(service, _)| service)
}
