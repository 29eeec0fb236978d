//! Writes the trait, the server and the client.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, ItemTrait, parse_quote};

use crate::parse::{Argument, Method, Service};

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
fn span_of(method: &Method) -> Span {
    Span::call_site().located_at(method.item.sig.ident.span())
}

fn shape_of_arguments(Service { library, .. }: &Service, method: &Method) -> TokenStream {
    let names = method.arguments.iter().map(|argument| &argument.wire_name);
    quote!(const { #library::__private::Shape::of_arguments(&[#(#names),*]) })
}

/// A function that says whether a reply is the service's own error.
fn is_error(Service { library, .. }: &Service, method: &Method) -> TokenStream {
    if method.is_fallible {
        quote!(#library::__private::Fallible::is_err)
    } else {
        quote!(|_| false)
    }
}

/// As [`is_error`], for the server, to which some errors may be ordinary answers.
fn is_failure(service: &Service, method: &Method) -> TokenStream {
    match &service.is_failure {
        Some(is_failure) if method.is_fallible => {
            quote!(|reply| ::core::result::Result::is_err_and(reply.as_ref(), #is_failure))
        }
        _ => is_error(service, method),
    }
}

/// A method's arguments as one value: a tuple, or a struct where they go by name.
struct Arguments {
    definition: TokenStream,
    ty: TokenStream,
    /// Both a pattern and an expression.
    value: TokenStream,
}

impl Arguments {
    fn of(Service { library, is_evolvable, .. }: &Service, method: &Method) -> Self {
        let idents = method.arguments.iter().map(|argument| &argument.ident);
        if !is_evolvable {
            let types = method.arguments.iter().map(|argument| &argument.ty);
            return Self {
                definition: quote!(),
                ty: quote!((#(#types,)*)),
                value: quote!((#(#idents,)*)),
            };
        }
        let fields =
            method.arguments.iter().map(|Argument { ident, ty, wire_name, has_default }| {
                let default = has_default.then(|| quote!(default));
                quote!(#[serde(rename = #wire_name, #default)] #ident: #ty)
            });
        let serde = quote!(#library::__private::serde);
        let serde_as_text = serde.to_string();
        let definition = quote! {
            #[derive(#serde::Serialize, #serde::Deserialize)]
            #[serde(crate = #serde_as_text, expecting = "the method's arguments")]
            struct __Arguments { #(#fields),* }
        };
        Self { definition, ty: quote!(__Arguments), value: quote!(__Arguments { #(#idents),* }) }
    }
}

fn server(service: &Service) -> TokenStream {
    let ItemTrait { vis, ident, .. } = &service.item;
    let Service { library, is_evolvable, .. } = service;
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
        let idents = method.arguments.iter().map(|argument| &argument.ident);
        let Arguments { definition, ty, value } = Arguments::of(service, method);
        let (binding, passed) = if method.takes_context {
            (
                quote!(let mut #request = #request; let #context = #request.context();),
                quote!(&#context,),
            )
        } else {
            (quote!(), quote!())
        };
        let shape = shape_of_arguments(service, method);
        let is_error = is_failure(service, method);
        quote_spanned! { span_of(method) =>
            _ if method == __Method::#place as usize => {
                #definition
                #binding
                #request.answer::<_, _, #is_evolvable>(
                    #shape,
                    move |#value: #ty| async move {
                        <__Handler as #ident>::#name(&#server_handle.0, #passed #(#idents),*).await
                    },
                    #is_error,
                )
            }
        }
    });
    let descriptions = service.methods.iter().map(|method| {
        let Method { wire_name, is_inline, takes_context, .. } = method;
        quote! {
            #library::__private::Method {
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
            #names.len() <= #library::__private::MAX_METHOD_NAME,
            "the names of a service and its method must fit in 255 bytes"
        );)*

        impl<__Handler: #ident> #library::Service for #server<__Handler> {
            fn methods(&self) -> &'static [#library::__private::Method] {
                &[#(#conditions #descriptions),*]
            }

            fn share(&self) -> ::std::sync::Arc<dyn #library::Service> {
                ::std::sync::Arc::new(Self(::std::sync::Arc::clone(&self.0)))
            }

            fn dispatch(
                self: ::std::sync::Arc<Self>,
                method: usize,
                #request: #library::__private::Request,
            ) -> #library::__private::Answering {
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

fn client_method(service: &Service, method: &Method) -> TokenStream {
    let Service { library, is_evolvable, .. } = service;
    let Method { item, wire_name, output, is_idempotent, is_one_way, .. } = method;
    let attributes = &item.attrs;
    let name = &item.sig.ident;
    let inputs = method.arguments.iter().map(|Argument { ident, ty, .. }| quote!(#ident: #ty));
    let Arguments { definition, value, .. } = Arguments::of(service, method);
    let shape = shape_of_arguments(service, method);
    let signature = quote! {
        &const {
            #library::__private::Signature {
                name: #wire_name,
                arguments: #shape,
                is_idempotent: #is_idempotent,
                is_one_way: #is_one_way,
            }
        }
    };
    let is_error = is_error(service, method);
    let call = if *is_one_way {
        quote_spanned! { span_of(method) =>
            #library::__private::send_one_way::<_, #is_evolvable>(&self.0, #signature, #value).await
        }
    } else {
        quote_spanned! { span_of(method) =>
            #library::__private::call::<_, #output, #is_evolvable>(&self.0, #signature, #value, #is_error)
                .await
        }
    };
    let (result, body) = if method.is_fallible {
        let parts = quote!(<#output as #library::__private::Fallible>);
        (
            quote!(#parts::Ok, #library::CallError<#parts::Err>),
            quote!(#call?.map_err(#library::CallError::Service)),
        )
    } else {
        (quote!(#output, #library::Error), call)
    };
    quote! {
        #(#attributes)*
        pub async fn #name(&self, #(#inputs),*) -> ::core::result::Result<#result> {
            #definition
            #body
        }
    }
}

fn client(service: &Service) -> TokenStream {
    let ItemTrait { vis, ident, .. } = &service.item;
    let library = &service.library;
    let client = format_ident!("{ident}Client");
    let summary = format!(
        "Calls a [`{ident}`] server. Clones share the connection; dropping a call's future \
         cancels it."
    );
    let methods = service.methods.iter().map(|method| client_method(service, method));
    quote! {
        #[doc = #summary]
        #[derive(Debug, Clone)]
        #[allow(dead_code)]
        #vis struct #client(#library::Connection);

        #[allow(dead_code)]
        impl #client {
            /// Wraps `connection`, which other clients may share.
            pub fn new(connection: #library::Connection) -> Self {
                Self(connection)
            }

            /// The connection underneath.
            pub fn connection(&self) -> &#library::Connection {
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

            /// A client whose replies have their `Bulk` values in `region`.
            #[must_use]
            pub fn with_destination(&self, region: &#library::Region) -> Self {
                Self(self.0.with_destination(region))
            }

            #(#methods)*
        }
    }
}
