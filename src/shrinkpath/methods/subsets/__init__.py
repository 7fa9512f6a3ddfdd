"""Choosing whole terms and refitting them without a penalty: by steps, or by searching every subset."""
