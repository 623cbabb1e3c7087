"""`loaderlint rule`."""

import json

import click

from loaderlint.cli.options import complete_rules
from loaderlint.engine.loading import load_rules
from loaderlint.engine.rule_cache import load_catalogue
from loaderlint.report import rule_pages


@click.command()
@click.argument("code", required=False, shell_complete=complete_rules)
@click.option("--all", "every", is_flag=True, help="Explain every rule.")
@click.option(
    "--output-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print them.",
)
def rule(code: str | None, every: bool, output_format: str) -> None:
    """List the rules, or explain one by its code or name."""
    rules = load_rules()
    if code:
        selector = code.upper() if code.upper() in rules else code
        chosen = [rules[info.code] for info in load_catalogue().matching(selector, "rule")]
    else:
        chosen = list(rules.values())
    if output_format == "json":
        objects = [rule_pages.as_object(each) for each in chosen]
        click.echo(json.dumps(objects[0] if code and len(objects) == 1 else objects, indent=2))
    elif every or len(chosen) == 1:
        click.echo("\n".join(map(rule_pages.page, chosen)), nl=False)
    else:
        click.echo(rule_pages.listing(chosen), nl=False)
