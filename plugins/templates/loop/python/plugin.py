import json

from tenon.agent import ask_model, chosen_model
from wit_world.imports import claims, log, messages, pre_step, runtime, system
from wit_world.imports.tenon_host_types import Next


class Job:
    def step(self, session: log.Session) -> bool:
        """One step a call; True asks for another call. After an error the host ends the turn."""
        first = not session.position().in_turn
        claimed = claims.claim(session, first)
        if first and not claimed:
            return False
        if first:
            session.append([log.LogEntry_TurnStart()], None)
        admission = pre_step.intercept(Next(), session, pre_step.Admission_Enter(claimed))
        if isinstance(admission, pre_step.Admission_Reject):
            end_turn(session, "blocked")
            return False
        session.append([log.LogEntry_StepStart(), *map(log.LogEntry_UserMessage, admission.value)], None)

        config = chosen_model(session)
        header = messages.Header(config, system.render(session, config), runtime.schemas(session))
        calls, truncated = ask_model(session, header)
        concluded = not calls or runtime.run_step(session, calls)
        session.append([log.LogEntry_StepEnd()], None)
        if concluded:
            end_turn(session, "max-tokens" if truncated else "completed")
        return True


def end_turn(session: log.Session, kind: str) -> None:
    session.append([log.LogEntry_TurnEnd(json.dumps({"kind": kind}))], None)
    session.sync()
