//! Writes the trait, the server and the client.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, ItemTrait, parse_quote};

use crate::parse::{Method, Service};

pub fn service(service: &Service) -> TokenStream {
    [service_trait(service), server(service), client(service)].into_iter().collect()
}

/// The trait as written, but promising futures that can move between threads.
fn service_trait(service: &Service) -> TokenStream {
    let mut item = service.item.clone();
    item.supertraits.extend::<[syn::TypeParamBound; 3]>([
        parse_quote!(::core::marker::Send),
        parse_quote!(::core::marker::Sync),
        parse_quote!('static),
    ]);
    item.items = (service.methods.iter())
        .map(|Method { item, output, .. }| {
            let mut item = item.clone();
            item.sig.asyncness = None;
            let future = quote!(::core::future::Future<Output = #output>);
            item.sig.output = parse_quote!(-> impl #future + ::core::marker::Send);
            item.into()
        })
        .collect();
    quote!(#item)
}

fn conditions(method: &Method) -> TokenStream {
    let found = method.item.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote!(#(#found)*)
}

/// Makes the compiler point at the method if one of its types lacks serde's traits.
fn place_of(method: &Method) -> Span {
    Span::call_site().located_at(method.item.sig.ident.span())
}

fn shape_of_arguments(method: &Method) -> TokenStream {
    let names = &method.argument_names;
    quote!(const { ::verbline_rpc::__private::Shape::of_arguments(&[#(#names),*]) })
}

fn server(service: &Service) -> TokenStream {
    let ItemTrait { vis, ident, .. } = &service.item;
    let server = format_ident!("{ident}Server");
    let summary =
        format!("Serves an implementation of [`{ident}`]; pass it to `ServerBuilder::add`.");
    let names: Vec<_> = service.methods.iter().map(|method| &method.wire_name).collect();
    let conditions: Vec<_> = service.methods.iter().map(conditions).collect();
    // An enum numbers the methods that `#[cfg]` has left, as their list does.
    let places: Vec<_> = (0..names.len()).map(|place| format_ident!("Place{place}")).collect();
    // Hygienic, so that no argument's name can shadow them.
    let [server_handle, context, request] =
        ["server", "context", "request"].map(|name| Ident::new(name, Span::mixed_site()));
    let arms = service.methods.iter().zip(&places).map(|(method, place)| {
        let name = &method.item.sig.ident;
        let (arguments, types): (Vec<_>, Vec<_>) = method.arguments.iter().cloned().unzip();
        let (binding, passed) = if method.takes_context {
            (quote!(let mut #request = #request; let #context = #request.context();), quote!(&#context,))
        } else {
            (quote!(), quote!())
        };
        let shape = shape_of_arguments(method);
        let is_error = match method.is_fallible {
            true => quote!(::verbline_rpc::__private::Fallible::is_err),
            false => quote!(|_| false),
        };
        quote_spanned! { place_of(method) =>
            _ if method == __Method::#place as usize => {
                #binding
                #request.answer(
                    #shape,
                    move |(#(#arguments,)*): (#(#types,)*)| async move {
                        <__Handler as #ident>::#name(&#server_handle.0, #passed #(#arguments),*).await
                    },
                    #is_error,
                )
            }
        }
    });
    let descriptions = service.methods.iter().map(|method| {
        let Method { wire_name, is_inline, takes_context, .. } = method;
        quote! {
            ::verbline_rpc::__private::Method {
                name: #wire_name,
                is_inline: #is_inline,
                takes_context: #takes_context,
            }
        }
    });
    quote! {
        #[doc = #summary]
        #[allow(dead_code)]
        #vis struct #server<__Handler>(::std::sync::Arc<__Handler>);

        #[allow(dead_code)]
        impl<__Handler: #ident> #server<__Handler> {
            /// Wraps `handler`.
            pub fn new(handler: __Handler) -> Self {
                Self(::std::sync::Arc::new(handler))
            }

            /// Wraps a handler that other code holds too.
            pub fn from_arc(handler: ::std::sync::Arc<__Handler>) -> Self {
                Self(handler)
            }
        }

        #(const _: () = ::core::assert!(
            #names.len() <= ::verbline_rpc::__private::MAX_METHOD_NAME,
            "the names of a service and its method must fit in 255 bytes"
        );)*

        impl<__Handler: #ident> ::verbline_rpc::Service for #server<__Handler> {
            fn methods(&self) -> &'static [::verbline_rpc::__private::Method] {
                &[#(#conditions #descriptions),*]
            }

            fn share(&self) -> ::std::sync::Arc<dyn ::verbline_rpc::Service> {
                ::std::sync::Arc::new(Self(::std::sync::Arc::clone(&self.0)))
            }

            fn dispatch(
                self: ::std::sync::Arc<Self>,
                method: usize,
                #request: ::verbline_rpc::__private::Request,
            ) -> ::verbline_rpc::__private::Answering {
                let #server_handle = self;
                enum __Method { #(#conditions #places),* }
                match method {
                    #(#conditions #arms)*
                    _ => ::core::unreachable!("a route is made from `methods`"),
                }
            }
        }
    }
}

fn client_method(method: &Method) -> TokenStream {
    let Method { item, wire_name, output, .. } = method;
    let (attributes, name) = (&item.attrs, &item.sig.ident);
    let (arguments, types): (Vec<_>, Vec<_>) = method.arguments.iter().cloned().unzip();
    let shape = shape_of_arguments(method);
    let call = quote_spanned! { place_of(method) =>
        ::verbline_rpc::__private::call::<_, #output>(&self.0, #wire_name, #shape, (#(#arguments,)*))
            .await
    };
    let (result, body) = if method.is_fallible {
        let parts = quote!(<#output as ::verbline_rpc::__private::Fallible>);
        (
            quote!(#parts::Ok, ::verbline_rpc::CallError<#parts::Err>),
            quote!(#call?.map_err(::verbline_rpc::CallError::Service)),
        )
    } else {
        (quote!(#output, ::verbline_rpc::Error), call)
    };
    quote! {
        #(#attributes)*
        pub async fn #name(&self, #(#arguments: #types),*) -> ::core::result::Result<#result> {
            #body
        }
    }
}

fn client(service: &Service) -> TokenStream {
    let ItemTrait { vis, ident, .. } = &service.item;
    let client = format_ident!("{ident}Client");
    let summary = format!(
        "Calls a [`{ident}`] server. Clones share the connection; dropping a call's future \
         cancels it."
    );
    let methods = service.methods.iter().map(client_method);
    quote! {
        #[doc = #summary]
        #[derive(Debug, Clone)]
        #[allow(dead_code)]
        #vis struct #client(::verbline_rpc::Connection);

        #[allow(dead_code)]
        impl #client {
            /// Wraps `connection`, which other clients may share.
            pub fn new(connection: ::verbline_rpc::Connection) -> Self {
                Self(connection)
            }

            /// The connection underneath.
            pub fn connection(&self) -> &::verbline_rpc::Connection {
                &self.0
            }

            /// A client whose calls have this deadline.
            #[must_use]
            pub fn with_timeout(&self, timeout: ::std::time::Duration) -> Self {
                Self(self.0.with_timeout(timeout))
            }

            /// A client whose calls carry this pair, for `Context::metadata`.
            #[must_use]
            pub fn with_metadata(&self, key: &str, value: &str) -> Self {
                Self(self.0.with_metadata(key, value))
            }

            #(#methods)*
        }
    }
}
