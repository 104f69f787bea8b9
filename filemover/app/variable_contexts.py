"""Gives an operator's action the rule as it is with the `--set` values of each transfer."""

from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.core.transfer import Transfer
from filemover.core.variables import encode
from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator


class VariableContexts:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._engines: dict[str, Engine] = {}

    def of(self, context: RuleContext, transfer: Transfer) -> RuleContext:
        """Return the context that may work on a transfer. The command's own `--set` comes first."""
        engine, variables = self._engine, context.variables
        if not variables.values or engine.contexts.get(context.name) is not context:
            return context
        given = {**variables.given_in(transfer.next_variables), **variables.given}
        if given == variables.given:
            return context
        if (key := encode(given)) not in self._engines:
            try:
                rulebook = load(engine.rulebook.path, variables=given)
            except RulesError:
                # The problems are not quoted, as they may concern rules that the user must not see.
                raise NeedsOperator(
                    f"the rules have an error with the --set values of {transfer.id}",
                    f"see filemover check, or correct a value: filemover retry {transfer.id} --set",
                ) from None
            if rulebook.written != engine.rulebook.written:
                # The service may have refused that edit, or the file may be only half saved.
                raise NeedsOperator(
                    "the rules have been edited, and the edit is not in force",
                    "try again once the service has reloaded them",
                )
            self._engines[key] = Engine(rulebook, engine.journal, previous=engine)
        return self._engines[key].contexts[context.name]
