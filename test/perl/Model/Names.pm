# Matches the model's names of dialogs, sides and groups with the server's uuids, and writes
# what the server shows in the model's terms.
package Model::Names;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT = qw(%HANDLES %DIALOGS %GROUP_IDS $MESSAGE_COLUMNS side_of label_of_row);

our %HANDLES;      # by side
our %DIALOGS;      # by conversation id
our %GROUP_IDS;    # by group or key

our $MESSAGE_COLUMNS = q{
	conversation_id, conversation_handle, message_key, regexp_replace(message_type_name, '.*/', ''),
	CASE message_type_id WHEN 1 THEN (broker_error_details(message_body)).code::text ELSE message_text END};

sub side_of
{
	my ($conversation, $handle) = @_;
	my $dialog = $DIALOGS{$conversation} // die "conversation $conversation is unknown\n";

	return $dialog . ($handle eq $HANDLES{"${dialog}i"} ? 'i' : 't');
}

# Takes the values of $MESSAGE_COLUMNS.
sub label_of_row
{
	my ($conversation, $handle, $key, @rest) = @_;
	return join ':', $conversation ? side_of($conversation, $handle) : $key, @rest;
}

1;
