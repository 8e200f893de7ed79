"""Made-up texts to try."""

STORIES = {
    "Bridge": "The city council voted on Tuesday to close the old harbour bridge for two years while engineers replace "
    "its rusted steel deck.",
    "Rates": "The central bank raised interest rates by a quarter of a point on Thursday, its third increase this "
    "year, and warned that inflation could stay above its target until next summer.",
    "Storm": "A powerful winter storm knocked out power to more than 200,000 homes across the north on Sunday and "
    "forced airlines to cancel hundreds of flights.",
    "Science": "Scientists have discovered a new species of frog in the cloud forests of Ecuador that is small enough "
    "to sit on a fingernail, according to a study published on Monday.",
}
MESSAGES = [
    "What should I cook tonight?",
    "I just got back from two weeks in Portugal.",
    "I can't sleep before exams.",
]
