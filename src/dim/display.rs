//! Expressions as text, such as `2*batch*tokens + floor((height + 1)/2) - 1`.

use std::fmt::{Debug, Display, Formatter, Result};

use super::{Atom, Dim, Symbol};

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let sign = |value: i64, is_first: bool| match (value < 0, is_first) {
            (false, true) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (true, false) => " - ",
        };
        for (index, term) in self.terms().iter().enumerate() {
            f.write_str(sign(term.coefficient, index == 0))?;
            if term.coefficient.unsigned_abs() != 1 {
                write!(f, "{}*", term.coefficient.unsigned_abs())?;
            }
            write_joined(f, term.factors(), "*")?;
        }
        let (constant, is_alone) = (self.constant_term(), self.terms().is_empty());
        if constant != 0 || is_alone {
            write!(f, "{}{}", sign(constant, is_alone), constant.unsigned_abs())?;
        }
        Ok(())
    }
}

impl Debug for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Display::fmt(self, f)
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let grouped = |dim: &Dim| match dim.as_int().is_some() || dim.as_atom().is_some() {
            true => dim.to_string(),
            false => format!("({dim})"),
        };
        let (name, operands) = match self {
            Atom::Symbol(symbol) => return Display::fmt(symbol, f),
            Atom::Opaque(_) => return f.write_str("?"),
            Atom::FloorDiv(dividend, divisor) => return write!(f, "floor({}/{})", grouped(dividend), grouped(divisor)),
            Atom::Min(operands) => ("min", operands),
            Atom::Max(operands) => ("max", operands),
            Atom::Broadcast(operands) => ("broadcast", operands),
        };
        write!(f, "{name}(")?;
        write_joined(f, operands, ", ")?;
        f.write_str(")")
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Symbol::Named(name) => f.write_str(name),
            Symbol::Fresh(id) => write!(f, "?{id}"),
        }
    }
}

fn write_joined(f: &mut Formatter<'_>, items: &[impl Display], separator: &str) -> Result {
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { separator })?;
    }
    Ok(())
}
