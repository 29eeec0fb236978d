//! Reads the trait, and refuses what cannot be a service, pointing at the cause.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{
    Attribute, Error, FnArg, Ident, ItemTrait, LitStr, Pat, PatType, Result, ReturnType, Signature,
    TraitItem, TraitItemFn, Type, parse_quote,
};

/// Names for the generated client's own methods, present and future.
fn is_reserved(name: &str) -> bool {
    ["new", "connection"].contains(&name) || name.starts_with("with_")
}

pub struct Service {
    pub item: ItemTrait,
    pub methods: Vec<Method>,
}

pub struct Method {
    /// Without its `#[rpc]` attributes.
    pub item: TraitItemFn,
    /// "service.method".
    pub wire_name: String,
    pub is_inline: bool,
    pub takes_context: bool,
    pub arguments: Vec<(Ident, Type)>,
    /// What the arguments are called on the wire.
    pub argument_names: Vec<String>,
    pub output: Type,
    pub is_fallible: bool,
}

fn name_option(meta: &ParseNestedMeta<'_>, name: &mut String) -> Result<()> {
    if !meta.path.is_ident("name") {
        return Err(meta.error("the only option is `name = \"…\"`"));
    }
    let literal: LitStr = meta.value()?.parse()?;
    *name = literal.value();
    if name.is_empty()
        || name.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    {
        return Err(Error::new(literal.span(), "a name must not be empty or have blanks"));
    }
    Ok(())
}

pub fn service(arguments: TokenStream, item: TokenStream) -> Result<Service> {
    let item: ItemTrait = syn::parse2(item.clone())
        .map_err(|_| Error::new_spanned(item, "`#[service]` goes on a trait"))?;
    let mut name = item.ident.unraw().to_string();
    syn::meta::parser(|meta| name_option(&meta, &mut name)).parse2(arguments)?;
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &item.generics,
            "a service cannot be generic: its types are its wire format",
        ));
    }
    let (mut methods, mut errors) = (Vec::<Method>::new(), Vec::new());
    for member in &item.items {
        let TraitItem::Fn(function) = member else {
            errors.push(Error::new_spanned(member, "a service has only methods"));
            continue;
        };
        match method(&name, function.clone()) {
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
    all.map_or(Ok(Service { item, methods }), Err)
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

fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("rpc")
}

fn typed_inputs(signature: &mut Signature) -> impl Iterator<Item = &mut PatType> {
    signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    })
}

/// Takes off the `#[rpc]` attributes, and returns the name that they give, or else `name`.
fn take_name(attributes: &mut Vec<Attribute>, mut name: String) -> Result<String> {
    for attribute in attributes.extract_if(.., |attribute| is_ours(attribute)) {
        attribute.parse_nested_meta(|meta| name_option(&meta, &mut name))?;
    }
    Ok(name)
}

/// Takes off a method's `#[rpc]` attributes, and returns its name and whether it is inline.
fn take_method_options(item: &mut TraitItemFn) -> Result<(String, bool)> {
    let mut name = item.sig.ident.unraw().to_string();
    let mut is_inline = false;
    for attribute in item.attrs.extract_if(.., |attribute| is_ours(attribute)) {
        attribute.parse_nested_meta(|meta| {
            if meta.path.is_ident("inline") {
                is_inline = true;
                Ok(())
            } else if meta.path.is_ident("name") {
                name_option(&meta, &mut name)
            } else {
                Err(meta.error("a method's options are `name = \"…\"` and `inline`"))
            }
        })?;
    }
    Ok((name, is_inline))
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

fn method(service: &str, mut item: TraitItemFn) -> Result<Method> {
    check_signature(&item)?;
    let (name, is_inline) = take_method_options(&mut item)?;
    let mut inputs = typed_inputs(&mut item.sig).peekable();
    let is_context = |of: &Type| matches!(of, Type::Reference(to) if last_segment(&to.elem).as_deref() == Some("Context"));
    let takes_context = inputs.next_if(|first| is_context(&first.ty)).is_some();
    let mut arguments = Vec::new();
    let mut argument_names = Vec::new();
    for input in inputs {
        let Pat::Ident(pattern) = &*input.pat else {
            return Err(Error::new_spanned(&input.pat, "an argument needs a plain name"));
        };
        arguments.push((pattern.ident.clone(), owned(&input.ty)?));
        // An underscore in front only says that the argument is not used.
        let own_name = pattern.ident.unraw().to_string().trim_start_matches('_').to_owned();
        argument_names.push(take_name(&mut input.attrs, own_name)?);
    }
    let output = match &item.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => owned(output)?,
    };
    let is_fallible = last_segment(&output).is_some_and(|name| name.ends_with("Result"));
    Ok(Method {
        item,
        wire_name: format!("{service}.{name}"),
        is_inline,
        takes_context,
        arguments,
        argument_names,
        output,
        is_fallible,
    })
}
