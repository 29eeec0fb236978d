//! Reads the trait, and refuses what cannot be a service, pointing at the cause.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::{
    Error, FnArg, Ident, ItemTrait, Pat, PatType, Path, Result, ReturnType, Signature, TraitItem,
    TraitItemFn, Type, parse_quote,
};

use crate::options::{ArgumentOptions, MethodOptions, ServiceOptions, is_ours};

/// Names for the generated client's own methods, present and future.
fn is_reserved(name: &str) -> bool {
    ["new", "connection"].contains(&name) || name.starts_with("with_")
}

pub struct Service {
    pub item: ItemTrait,
    pub methods: Vec<Method>,
    pub is_evolvable: bool,
    /// The path of `verbline_rpc`.
    pub library: Path,
    pub is_failure: Option<Path>,
}

pub struct Method {
    /// Without its `#[rpc]` attributes.
    pub item: TraitItemFn,
    /// "service.method".
    pub wire_name: String,
    pub is_inline: bool,
    pub is_idempotent: bool,
    pub is_one_way: bool,
    pub takes_context: bool,
    pub arguments: Vec<Argument>,
    pub output: Type,
    pub is_fallible: bool,
}

pub struct Argument {
    pub ident: Ident,
    pub ty: Type,
    pub wire_name: String,
    pub has_default: bool,
}

/// The library, by the name that it has in the manifest of the crate that is being compiled.
fn library() -> Path {
    let name = match crate_name("verbline-rpc") {
        Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
        // In its own examples, and in a build without cargo.
        Ok(FoundCrate::Itself) | Err(_) => format_ident!("verbline_rpc"),
    };
    parse_quote!(::#name)
}

pub fn service(arguments: TokenStream, item: TokenStream) -> Result<Service> {
    let item: ItemTrait = syn::parse2(item.clone())
        .map_err(|_| Error::new_spanned(item, "`#[service]` goes on a trait"))?;
    let options = ServiceOptions::parse(arguments)?;
    let name = options.name.unwrap_or_else(|| item.ident.unraw().to_string());
    let is_evolvable = options.is_evolvable;
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &item.generics,
            "a service cannot be generic: its types are its wire format",
        ));
    }
    let mut methods = Vec::<Method>::new();
    let mut errors = Vec::new();
    for member in &item.items {
        let TraitItem::Fn(function) = member else {
            errors.push(Error::new_spanned(member, "a service has only methods"));
            continue;
        };
        match method(&name, is_evolvable, function.clone()) {
            Ok(method) if methods.iter().any(|earlier| earlier.wire_name == method.wire_name) => {
                let text = format!("two methods are called `{}`", method.wire_name);
                errors.push(Error::new_spanned(&function.sig.ident, text));
            }
            Ok(method) => methods.push(method),
            Err(error) => errors.push(error),
        }
    }
    let all = errors.into_iter().reduce(|mut all, next| {
        all.combine(next);
        all
    });
    if let Some(all) = all {
        return Err(all);
    }
    let library = options.library.unwrap_or_else(library);
    Ok(Service { item, methods, is_evolvable, library, is_failure: options.is_failure })
}

/// A refused item as plain Rust, so that each use of it does not add an error of its own.
pub fn without_options(item: TokenStream) -> TokenStream {
    let Ok(mut item) = syn::parse2::<ItemTrait>(item.clone()) else { return item };
    for member in &mut item.items {
        if let TraitItem::Fn(function) = member {
            function.attrs.retain(|attribute| !is_ours(attribute));
            for input in typed_inputs(&mut function.sig) {
                input.attrs.retain(|attribute| !is_ours(attribute));
            }
        }
    }
    item.into_token_stream()
}

fn typed_inputs(signature: &mut Signature) -> impl Iterator<Item = &mut PatType> {
    signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    })
}

fn last_segment(of: &Type) -> Option<String> {
    match of {
        Type::Path(path) => path.path.segments.last().map(|segment| segment.ident.to_string()),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

fn owned(of: &Type) -> Result<Type> {
    match of {
        Type::Reference(_) | Type::ImplTrait(_) => Err(Error::new_spanned(
            of,
            "this crosses the network, so it must be an owned type such as `String` or `Bulk`; \
             only the first argument may be `&Context`",
        )),
        _ => Ok(of.clone()),
    }
}

fn check_signature(item: &TraitItemFn) -> Result<()> {
    let signature = &item.sig;
    let refuse = |why: &str| Err(Error::new_spanned(signature, why));
    if signature.asyncness.is_none() {
        refuse("a service's method must be `async`")
    } else if !signature
        .receiver()
        .is_some_and(|own| own.reference.is_some() && own.mutability.is_none())
    {
        refuse("a service's method must take `&self`, because calls run at the same time")
    } else if !signature.generics.params.is_empty() {
        refuse("a service's method cannot be generic: its types are its wire format")
    } else if item.default.is_some() {
        refuse("a service's method cannot have a default body")
    } else if is_reserved(&signature.ident.to_string()) {
        refuse(
            "the generated client keeps `new`, `connection` and `with_…` for itself; rename this \
             method, and keep its wire name with `#[rpc(name = \"…\")]`",
        )
    } else {
        Ok(())
    }
}

fn argument(input: &mut PatType, is_evolvable: bool) -> Result<Argument> {
    let Pat::Ident(pattern) = &*input.pat else {
        return Err(Error::new_spanned(&input.pat, "an argument needs a plain name"));
    };
    let ident = pattern.ident.clone();
    let ty = owned(&input.ty)?;
    let ArgumentOptions { name, has_default } =
        ArgumentOptions::take(&mut input.attrs, is_evolvable)?;
    // An underscore in front only says that the argument is not used.
    let own_name = || ident.unraw().to_string().trim_start_matches('_').to_owned();
    Ok(Argument { wire_name: name.unwrap_or_else(own_name), ident, ty, has_default })
}

fn is_context(of: &Type) -> bool {
    matches!(of, Type::Reference(to) if last_segment(&to.elem).as_deref() == Some("Context"))
}

fn method(service: &str, is_evolvable: bool, mut item: TraitItemFn) -> Result<Method> {
    check_signature(&item)?;
    let options = MethodOptions::take(&mut item.attrs)?;
    let name = options.name.unwrap_or_else(|| item.sig.ident.unraw().to_string());
    let mut inputs = typed_inputs(&mut item.sig).peekable();
    let takes_context = inputs.next_if(|first| is_context(&first.ty)).is_some();
    let mut arguments = Vec::<Argument>::new();
    for input in inputs {
        let next = argument(input, is_evolvable)?;
        if is_evolvable && arguments.iter().any(|earlier| earlier.wire_name == next.wire_name) {
            let text = format!("two arguments are called `{}`", next.wire_name);
            return Err(Error::new_spanned(&next.ident, text));
        }
        arguments.push(next);
    }
    let output = match &item.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => owned(output)?,
    };
    if options.is_one_way && !matches!(&output, Type::Tuple(fields) if fields.elems.is_empty()) {
        let text = "a one-way method returns nothing, since its caller does not wait";
        return Err(Error::new_spanned(output, text));
    }
    let is_named_result = || last_segment(&output).is_some_and(|name| name.ends_with("Result"));
    Ok(Method {
        item,
        wire_name: format!("{service}.{name}"),
        is_inline: options.is_inline,
        is_idempotent: options.is_idempotent,
        is_one_way: options.is_one_way,
        takes_context,
        arguments,
        is_fallible: options.is_fallible.unwrap_or_else(is_named_result),
        output,
    })
}
