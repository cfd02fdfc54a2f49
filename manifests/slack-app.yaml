# In Slack: Your Apps, Create New App, From a manifest.
display_information:
  name: gpuwaste
  description: Finds GPUs that are held but do nothing, and opens the pull request that frees them.
features:
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: gpuwaste
  slash_commands:
    - command: /gpuwaste
      description: GPU waste, and what was decided about it
      usage_hint: report | showback | fit | wait | alerts | explain | decisions | undo | restore | scan | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - chat:write
      - commands
      # To find channels by name.
      - channels:read
      - groups:read
      # To find its own message when the answer to a post was lost.
      - channels:history
      - groups:history
      - im:history
      # For direct messages and the Home.
      - im:write
      - users:read
      - users:read.email
      # To limit Approve to groups.
      - usergroups:read
settings:
  event_subscriptions:
    bot_events:
      - app_home_opened
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
