"""The protocol's rules: functions that apply one message, or the passing of time, to an assignment's state."""
