"""How long a label from a list's column may be. Apart from `seeds`, so that the contracts need not load its readers."""

MAX_LABEL_NAME_LENGTH = 64
MAX_LABEL_LENGTH = 256
