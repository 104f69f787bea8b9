"""`Variables.fit`, in SQL."""

from filemover.core.variables import Variables, encode


def and_fit(variables: Variables, column: str = "variables") -> tuple[str, list[object]]:
    """Return the end of a condition, and its values. Both are empty if the rule has no variable."""
    has, sql, values = f"REPLACE({column}, ?, '') <> {column}", "", list[object]()
    for name, value in variables.values.items():
        values.append(encode({name: value}))
        if variables.own.get(name) == value:
            sql += f" AND ({has} OR NOT {has})"
            values.append(encode({name: ""}).removesuffix("&"))
        else:
            sql += f" AND {has}"
    return sql, values
