//! Names of kernels, functions and places, in full and in short.

use super::sites::Site;

/// How a trace spells an OpenMP region: `FUNCTION, line N (SYMBOL)`.
const REGION_LINE: &str = ", line ";
const REGION_SYMBOL: &str = " (__omp_offloading_";

/// A name from a trace, where C++ is demangled already, with Fortran's demangled too.
pub fn demangled(name: &str) -> String {
    let (symbol, rest) = name.split_at(name.find([',', '(', '%']).unwrap_or(name.len()));
    let plain = flang_name(symbol).or_else(|| gfortran_name(symbol));
    plain.map_or_else(|| name.into(), |plain| plain + rest)
}

/// `_QMgridFstepPinner`: each capital says what the lower-case name after it is.
fn flang_name(symbol: &str) -> Option<String> {
    let parts = symbol.strip_prefix("_Q")?;
    let is_tag = |c: char| "MSFPEQ".contains(c);
    let is_plain = |c: char| is_tag(c) || c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let names: Vec<_> = parts
        .split(is_tag)
        .filter(|name| !name.is_empty())
        .collect();
    (parts.starts_with(is_tag) && parts.chars().all(is_plain) && !names.is_empty())
        .then(|| names.join("::"))
}

/// `__grid_MOD_step`.
fn gfortran_name(symbol: &str) -> Option<String> {
    let (module, name) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{name}"))
}

/// Without its return type, template arguments and parameters, or a region's symbol.
pub fn short(name: &str) -> String {
    let name = demangled(name);
    let region = name
        .split_once(REGION_SYMBOL)
        .and_then(|(region, _)| region.rsplit_once(REGION_LINE));
    match region {
        Some((function, line)) => format!("{}{REGION_LINE}{line}", short_function(function)),
        None => short_function(&name),
    }
}

/// For a short name: its function, which an edit that moves a region's line leaves as it is.
pub fn function_and_line(short: &str) -> (&str, Option<u32>) {
    let region = short.rsplit_once(REGION_LINE);
    region.map_or((short, None), |(function, line)| {
        (function, line.parse().ok())
    })
}

fn short_function(signature: &str) -> String {
    // Anything else is a name of the user's own, where brackets and spaces mean what they like.
    let is_signature = signature.trim_end_matches(" const").ends_with(')');
    let plain = signature.replace("(anonymous namespace)::", "");
    let (mut outline, mut depth) = (String::new(), 0_usize);
    for character in plain.chars() {
        match character {
            '<' | '(' => {
                if depth == 0 && character == '<' {
                    outline += "<...>";
                } else if depth == 0 && outline.ends_with(' ') {
                    return signature.into();
                }
                depth += 1;
            }
            '>' | ')' if depth == 0 => return signature.into(),
            '>' | ')' => depth -= 1,
            _ if depth == 0 => outline.push(character),
            _ => {}
        }
    }
    let outline = outline.trim_end_matches(" const");
    // Only a template has its return type in its name.
    let name = if outline.ends_with('>') {
        outline.rsplit(' ').next()
    } else {
        Some(outline)
    };
    match name {
        Some(name) if is_signature && depth == 0 && !name.is_empty() => name.into(),
        _ => signature.into(),
    }
}

/// `FUNCTION at FILE:LINE`, or as much as is known.
pub fn location(site: &Site, is_short: bool) -> String {
    let function = if is_short {
        short(&site.function)
    } else {
        demangled(&site.function)
    };
    let what = match (function.is_empty(), site.range.is_empty()) {
        (true, false) => format!("range {}", site.range),
        _ => function,
    };
    let file = if is_short {
        site.file.rsplit('/').next().unwrap_or_default()
    } else {
        &site.file
    };
    let line = match site.line {
        0 => file.into(),
        line => format!("{file}:{line}"),
    };
    match (what.is_empty(), file.is_empty()) {
        (true, true) => "unknown".into(),
        (true, false) => line,
        (false, true) => what,
        (false, false) => format!("{what} at {line}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_keep_what_tells_kernels_apart() {
        for (name, expected) in [
            ("saxpy(int, float*)", "saxpy"),
            (
                "void ns::sum<float, (int)4>(float (*)(int))",
                "ns::sum<...>",
            ),
            (
                "(anonymous namespace)::Grid<2>::step(int) const",
                "Grid<...>::step",
            ),
            (
                "run(int), line 12 (__omp_offloading_1_2__Z3runi_l12)",
                "run, line 12",
            ),
            (
                "_QMgridFstepPinner, line 7 (__omp_offloading_1_2_x_l7)",
                "grid::step::inner, line 7",
            ),
            ("_QQmain", "main"),
            ("__grid_MOD_step", "grid::step"),
        ] {
            assert_eq!(short(name), expected);
        }
        for own in [
            "reduce",
            "halo (left)",
            "a < b",
            "_Q",
            "_QUICK_sort",
            "(all further names)",
        ] {
            assert_eq!(short(own), own);
        }
    }
}
