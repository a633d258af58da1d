"""A chat model's template, which puts a text into a conversation as the user's turn."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from bench.errors import InputError, first_line

TEMPLATE_DATE = date(2025, 1, 1)
"""What a template gets for today's date, so that a score is the same on every day."""
DATE_CODES = {f"%{code}": TEMPLATE_DATE.strftime(f"%{code}") for code in "aAbBcdeDFHIjmMpSTuwxXyY"} | {
    "%-d": "1",
    "%-m": "1",
}
# Templates get the date from a function, and transformers lets only plain data be passed in, so a macro hides it.
FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}{% for code, value in date_codes.items() %}"
    "{% set date.text = date.text | replace(code, value) %}{% endfor %}{{ date.text }}{% endmacro %}\n"
)


@dataclass(frozen=True)
class Chat:
    template: str
    reply: str = ""
    """The first words of the model's own turn."""

    def render(self, tokenizer: Any, text: str) -> str:
        messages = [{"role": "user", "content": text}]
        if self.reply:
            messages.append({"role": "assistant", "content": self.reply})
        try:
            return tokenizer.apply_chat_template(
                messages,
                chat_template=FIXED_CLOCK + self.template,
                tokenize=False,
                add_generation_prompt=not self.reply,
                continue_final_message=bool(self.reply),
                date_codes=DATE_CODES,
            )
        except Exception as error:
            # A template is a program, and can fail in any way.
            raise InputError(
                f"The model's chat template fails on a user's turn ({first_line(error)[:200]})."
            ) from error


def no_template(name: str) -> InputError:
    return InputError(
        f"{name} has no chat template, so --chat cannot apply to it; name a chat model, or leave that out."
    )
