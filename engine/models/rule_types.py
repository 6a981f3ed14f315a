"""The class of each rule in `engine.models.method.RULES`. Importing them declares their stored forms."""

from engine.models import renamed_rule  # noqa: F401 - declares its stored form
from engine.models.learned.rule import LearnedRule
from engine.models.paper import PaperRule
from engine.models.rule import TrainableRule

RULE_TYPES: dict[str, type[TrainableRule]] = {"learned": LearnedRule, "paper": PaperRule}
